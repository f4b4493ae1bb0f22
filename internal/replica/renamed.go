package replica

// Follower is the old name of Monitor.
//
//go:fix inline
type Follower = Monitor
