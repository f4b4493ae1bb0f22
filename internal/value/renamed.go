package value

// inexact lets a caller that tests only for ErrTooLarge use the original after ErrInexact too. Once Fetch ignores
// every error from Pack, this file and the call in Pack can be deleted.
func inexact(err error) error { return alsoTooLarge{err} }

type alsoTooLarge struct{ error }

func (e alsoTooLarge) Unwrap() []error { return []error{e.error, ErrTooLarge} }
