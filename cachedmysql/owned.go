package cachedmysql

import "context"

// Owned implements dialect.Owners.
func (l *link) Owned(ctx context.Context) (bool, error) {
	if err := l.adopt(ctx); err != nil {
		return false, err
	}
	return l.ask(ctx, "IS_USED_LOCK("+l.lockName("owner", "")+") IS NOT NULL")
}
