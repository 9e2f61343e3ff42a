package redisx

// Slotted reports whether the keys of one command must share a hash tag, as on
// a Cluster or a Ring. It may turn true when a server first refuses mixed slots,
// and a Merger with OneCommand then makes its calls again.
func (c *Client) Slotted() bool { return c.slotted.Load() }
