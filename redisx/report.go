package redisx

// MaxRejections is how many rejected items a LoadReport describes. All are counted.
const MaxRejections = 1000

// LoadReport is the result of a bulk load, in which a bad item does not stop the rest.
type LoadReport struct {
	Stored, Rejected int64
	// Rejections describes the first MaxRejections rejected items.
	Rejections []Rejection
}

// Rejection is an item that a bulk load left out.
type Rejection struct {
	Position int64 // This is its place in the input, counted from 0.
	Err      error
}

// Reject records that the item at position was left out.
func (r *LoadReport) Reject(position int64, err error) {
	r.Rejected++
	if len(r.Rejections) < MaxRejections {
		r.Rejections = append(r.Rejections, Rejection{Position: position, Err: err})
	}
}
