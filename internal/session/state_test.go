package session

import (
	"database/sql/driver"
	"slices"
	"testing"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

var (
	item = invalidate.Table("", "", "item")
	shop = invalidate.Table("", "", "shop")
)

// An event is a statement and its outcome, or something else that happens to the state.
type event struct {
	step   Step
	writes invalidate.Tag
	fails  bool
	other  func(*State)
}

var (
	begin    = event{step: Step{Kind: sql.Harmless, Tx: sql.TxBegin}}
	commit   = event{step: Step{Kind: sql.Harmless, Tx: sql.TxCommit}}
	rollback = event{step: Step{Kind: sql.Harmless, Tx: sql.TxRollback}}
	unclear  = event{step: Step{Kind: sql.Harmless, Tx: sql.TxUnclear}}
	query    = event{step: Step{Kind: sql.Read}}
	setLocal = harmless(sql.Settings | sql.Local)
	hit      = event{other: (*State).Hit}
	reread   = event{other: func(s *State) { s.SettingsRead(s.settings.read, true) }}
)

func harmless(effects sql.Effects) event {
	return event{step: Step{Kind: sql.Harmless, Effects: effects}}
}
func write(table invalidate.Tag) event { return event{step: Step{Kind: sql.Write}, writes: table} }
func learn(status dialect.TxStatus) event {
	return event{other: func(s *State) { s.LearnTxStatus(status) }}
}

func beginAt(level Isolation) event {
	e := begin
	e.step.Isolation = level
	return e
}

func set(text string) event {
	e := harmless(sql.Settings)
	e.step.ConstantSet = text
	return e
}

func failing(e event) event {
	e.fails = true
	return e
}

// play returns the state after the events, and the tables that the last of them had to open.
func play(read dialect.Session, events []event) (s State, opened []invalidate.Tag) {
	s = New(false)
	s.SettingsRead(&read, false)
	for _, e := range events {
		if e.other != nil {
			e.other(&s)
			continue
		}
		var change invalidate.Change
		if e.writes != 0 {
			change = invalidate.Change{Extent: invalidate.Tagged, Tables: []invalidate.Tag{e.writes}}
		}
		opened = s.ChangeToOpen(e.step, &change).Tables
		s.Sending(e.step)
		s.Finished(e.step, !e.fails)
	}
	return s, opened
}

func TestWritesAreOpenedWhenTheyCanBecomeVisible(t *testing.T) {
	immediate := write(shop)
	immediate.step.Immediate = true
	both := slices.Sorted(slices.Values([]invalidate.Tag{item, shop}))
	for name, c := range map[string]struct {
		read   dialect.Session
		events []event
		opened []invalidate.Tag
	}{
		"by itself":                    {events: []event{write(item)}, opened: []invalidate.Tag{item}},
		"not again with the next":      {events: []event{write(item), write(shop)}, opened: []invalidate.Tag{shop}},
		"not in a transaction":         {events: []event{begin, write(item)}},
		"at the commit":                {events: []event{begin, write(item), write(shop), commit}, opened: both},
		"at what may commit":           {events: []event{begin, write(item), unclear}, opened: []invalidate.Tag{item}},
		"at a second begin":            {events: []event{begin, write(item), begin}, opened: []invalidate.Tag{item}},
		"not at a rollback":            {events: []event{begin, write(item), rollback}},
		"not after a rollback":         {events: []event{begin, write(item), rollback, begin, commit}},
		"again after a failed commit":  {events: []event{begin, write(item), failing(commit), commit}, opened: []invalidate.Tag{item}},
		"at once if not transactional": {events: []event{begin, write(item), immediate}, opened: []invalidate.Tag{shop}},
		"at once after an error":       {events: []event{begin, failing(write(item)), write(shop)}, opened: both},
		"not by a query after that":    {events: []event{begin, failing(write(item)), query}},
		"not once known to be open":    {events: []event{begin, failing(query), learn(dialect.TxOpen), write(item)}},
		"both ways without autocommit": {dialect.Session{ManualCommit: true}, []event{write(item), commit}, []invalidate.Tag{item}},
	} {
		if _, opened := play(c.read, c.events); !slices.Equal(opened, c.opened) {
			t.Errorf("%s: opened %v, want %v", name, opened, c.opened)
		}
	}
}

func TestTransactionStatusAndHits(t *testing.T) {
	readCommitted := dialect.Session{ReadCommitted: true, Levels: true}
	for name, c := range map[string]struct {
		read   dialect.Session
		events []event
		status dialect.TxStatus
		hits   bool
	}{
		"new":                    {readCommitted, nil, dialect.TxIdle, true},
		"error by itself":        {readCommitted, []event{failing(query)}, dialect.TxIdle, true},
		"read committed":         {readCommitted, []event{begin}, dialect.TxOpen, true},
		"snapshot":               {dialect.Session{}, []event{begin}, dialect.TxOpen, false},
		"level asked for":        {dialect.Session{Levels: true}, []event{beginAt(ReadCommitted)}, dialect.TxOpen, true},
		"level ignored":          {dialect.Session{}, []event{beginAt(ReadCommitted)}, dialect.TxOpen, false},
		"higher level":           {readCommitted, []event{beginAt(OtherIsolation)}, dialect.TxOpen, false},
		"level set beforehand":   {readCommitted, []event{harmless(sql.NextTx), begin}, dialect.TxOpen, false},
		"that level used up":     {readCommitted, []event{harmless(sql.NextTx), begin, commit, begin}, dialect.TxOpen, true},
		"own write":              {readCommitted, []event{begin, write(item)}, dialect.TxOpen, false},
		"write to another table": {readCommitted, []event{begin, write(shop)}, dialect.TxOpen, true},
		"write to a lost table":  {readCommitted, []event{begin, write(shop), {other: (*State).DatabaseChanged}}, dialect.TxOpen, false},
		"local setting":          {readCommitted, []event{begin, setLocal}, dialect.TxOpen, false},
		"error inside":           {readCommitted, []event{begin, failing(query)}, dialect.TxUnknown, false},
		"failed":                 {readCommitted, []event{begin, learn(dialect.TxFailed)}, dialect.TxFailed, false},
		"back to a savepoint":    {readCommitted, []event{begin, learn(dialect.TxFailed), harmless(0)}, dialect.TxUnknown, false},
		"committed":              {readCommitted, []event{begin, write(item), commit}, dialect.TxIdle, true},
		"autocommit may be off":  {readCommitted, []event{begin, set("a"), commit}, dialect.TxUnknown, false},
		"hook":                   {readCommitted, []event{{other: (*State).HookRan}}, dialect.TxUnknown, false},
	} {
		s, _ := play(c.read, c.events)
		if hits := s.SeesCommitted([]invalidate.Tag{item}); s.TxStatus() != c.status || hits != c.hits {
			t.Errorf("%s: status %d and hits %t, want %d and %t", name, s.TxStatus(), hits, c.status, c.hits)
		}
	}
}

func TestSettingsGoStale(t *testing.T) {
	for name, c := range map[string]struct {
		events         []event
		stale, altered bool
	}{
		"new":                        {nil, false, false},
		"set":                        {[]event{set("a")}, true, true},
		"set that failed":            {[]event{failing(set("a"))}, true, true},
		"set and read":               {[]event{set("a"), reread}, false, true},
		"same sets again":            {[]event{set("a"), set("b"), reread, set("a"), set("b")}, false, true},
		"only some of them":          {[]event{set("a"), set("b"), reread, set("a")}, true, true},
		"other sets":                 {[]event{set("a"), reread, set("b")}, true, true},
		"same set after another":     {[]event{set("a"), reread, harmless(sql.Settings), set("a")}, true, true},
		"same set that failed":       {[]event{set("a"), reread, failing(set("a"))}, true, true},
		"local":                      {[]event{begin, setLocal, commit}, false, false},
		"local that was read":        {[]event{begin, setLocal, reread, commit}, true, true},
		"read before a rollback":     {[]event{begin, set("a"), reread, rollback}, true, true},
		"temporary table":            {[]event{harmless(sql.Temporary)}, true, true},
		"lost with the connection":   {[]event{set("a"), reread, {other: (*State).Disconnected}}, true, false},
		"nothing lost with a simple": {[]event{query, {other: (*State).Disconnected}}, false, false},
	} {
		if s, _ := play(dialect.Session{}, c.events); s.Stale() != c.stale || s.Altered() != c.altered {
			t.Errorf("%s: stale %t and altered %t, want %t and %t", name, s.Stale(), s.Altered(), c.stale, c.altered)
		}
	}
}

func TestTheSessionIsReadOnlyForStatementsThatNeedIt(t *testing.T) {
	naming := harmless(allSettings)
	for _, c := range []struct {
		events []event
		text   string
		want   bool
	}{
		{nil, "SELECT id FROM item", false},
		{[]event{set("a")}, "SELECT id FROM item", true},
		{[]event{set("a")}, "DELETE FROM item", false},
		{[]event{naming}, "DELETE FROM item", true},
		{[]event{naming}, "SET x = 1", false},
		{[]event{naming}, "SHOW WARNINGS", false},
		{[]event{set("a")}, "BEGIN", true},
		{[]event{begin, set("a")}, "SELECT id FROM item", false},
		{[]event{begin, naming, learn(dialect.TxFailed)}, "DELETE FROM item", false},
	} {
		s, _ := play(dialect.Session{}, c.events)
		if got := s.NeedsReading(sql.Analyze(c.text, sql.Syntax{Family: sql.MySQL}), false); got != c.want {
			t.Errorf("%s after %v: got %t", c.text, c.events, got)
		}
	}
}

func TestAQueryIsSentBeforeTheModeOfATransactionWithOnlyHitsChanges(t *testing.T) {
	for name, c := range map[string]struct {
		events []event
		next   event
		want   bool
	}{
		"hit":              {[]event{begin, hit}, unclear, true},
		"not the last":     {[]event{begin, hit, harmless(0)}, unclear, true},
		"as a setting":     {[]event{begin, hit}, set("a"), true},
		"no hit":           {[]event{begin}, unclear, false},
		"hit before":       {[]event{hit, begin}, unclear, false},
		"last transaction": {[]event{begin, hit, commit, begin}, unclear, false},
		"query since":      {[]event{begin, hit, query}, unclear, false},
		"write":            {[]event{begin, hit}, write(item), false},
	} {
		if s, _ := play(dialect.Session{}, c.events); s.NeedsSnapshot(c.next.step) != c.want {
			t.Errorf("%s: got %t", name, !c.want)
		}
	}
}

func TestLocksAndRowsRestrictTheConnection(t *testing.T) {
	lock, unlock := harmless(sql.LocksTables), harmless(sql.UnlocksTables)
	open := event{other: func(s *State) { s.RowsOpened(query.step) }}
	for name, c := range map[string]struct {
		events []event
		want   bool
	}{
		"locked":        {[]event{lock}, true},
		"unlocked":      {[]event{lock, unlock}, false},
		"unlock failed": {[]event{lock, failing(unlock)}, true},
		"rows open":     {[]event{open}, true},
		"rows closed":   {[]event{open, {other: (*State).RowsClosed}}, false},
	} {
		if s, _ := play(dialect.Session{}, c.events); s.Restricted() != c.want {
			t.Errorf("%s: got %t", name, !c.want)
		}
	}
}

func TestParamTypesDiffer(t *testing.T) {
	for _, c := range []struct {
		computes    bool
		first, next driver.Value
		want        bool
	}{
		{false, int64(1), int64(2), false},
		{false, int64(1), uint64(2), false},
		{false, int64(1), nil, false},
		{false, nil, "a", false},
		{false, int64(1), "a", true},
		{false, "1.5", "2", false},
		{true, "1.5", "2", true},
		{true, "1.5", "2.5", false},
		{true, int64(1), uint64(2), true},
		{true, int64(1), nil, true},
	} {
		types := NewParamTypes(c.computes)
		types.Sent([]driver.NamedValue{{Value: c.first}})
		if got := types.Differ([]driver.NamedValue{{Value: c.next}}); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestLiteralsHoldOnlyForTheOneSessionThatSentThem(t *testing.T) {
	const query, other, utc, tokyo = 1, 2, 100, 200
	var l Literals
	l.Sent(query, utc, true)
	if l.Differ(query, utc) || !l.Differ(query, tokyo) || l.Differ(other, tokyo) {
		t.Error("wrong after one session")
	}
	l.Sent(query, tokyo, true)
	l.Sent(other, utc, false)
	if !l.Differ(query, utc) || !l.Differ(query, tokyo) || !l.Differ(other, utc) {
		t.Error("wrong after two sessions, or one that was not exact")
	}
}
