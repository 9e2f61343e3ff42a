package redisx

// Fields returns all fields, as last read. The map is shared, and must not be changed.
func (l *Layout) Fields() map[string]string { return l.state.Load().fields }
