package follow_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

var faultBehaviours = []behaviour{
	{"either of two followers is enough", "", func(s *fixture) {
		stopFirst := s.follow()
		s.follow()
		s.expectInvalidated([]string{counter1}, bump1)
		s.expectStillCached([]string{counter2}, func(int) {
			stopFirst()
			s.expectInvalidated([]string{counter1}, bump1)
		})
		if log := s.log.String(); strings.Contains(log, "lost the database") {
			s.Errorf("one follower has displaced the other:\n%s", log)
		}
	}},
	{"a follower killed mid-stream leaves nothing stale once it is back", "", killedMidStream},
	{"writes made while Redis is out of reach show", "", func(s *fixture) {
		proxy := testenv.NewProxy(s.TB, testenv.Redis(s.TB).Addr)
		s.params[0] = "cache_redis=redis://" + proxy.Addr
		s.follow()
		s.settled(counter1)
		proxy.Cut()
		s.write(bump1)
		s.logs("has lost Redis")
		s.eventually("a hit has the old row", func() bool { got, hit := s.readCached(counter1); return hit && got == "{0 true}" })
		proxy.Heal()
		s.settled(counter1)
		s.expectInvalidated([]string{counter1}, bump1)
	}},
	{"writes made while the database is out of reach show", "", func(s *fixture) {
		proxy := testenv.NewProxy(s.TB, s.Addr)
		s.account = s.account.At(proxy.Addr)
		s.follow()
		s.settled(counter1)
		proxy.Cut()
		s.logs("has lost the database")
		s.write(bump1)
		proxy.Heal()
		s.settled(counter1)
		s.expectInvalidated([]string{counter1}, bump1)
	}},
}

func killedMidStream(s *fixture) {
	var queries []string
	for id := 1; id <= 4; id++ {
		queries = append(queries, fmt.Sprintf("SELECT n FROM counter WHERE id = %d", id))
	}
	_, kill := s.spawn()
	s.settled(queries...)

	var written atomic.Int64
	ctx, stop := context.WithCancel(s.Context())
	defer stop()
	done := make(chan error, 1)
	go func() {
		var err error
		for ; ctx.Err() == nil && err == nil; written.Add(1) {
			_, err = s.plain.Exec(fmt.Sprintf("UPDATE counter SET n = n + 1 WHERE id = %d", written.Load()%4+1))
		}
		done <- err
	}()
	readWhileWriting := func() {
		until := written.Load() + 100
		s.eventually("there are more writes", func() bool {
			for _, query := range queries {
				s.readCached(query)
			}
			return written.Load() > until
		})
	}
	readWhileWriting()
	kill()
	readWhileWriting()
	stop()
	s.check(<-done)
	s.eventually("a hit is stale", func() bool {
		s.write(bump1)
		got, hit := s.readCached(counter1)
		return hit && got != s.read(s.plain, counter1)
	})

	s.spawn()
	s.settled(queries...)
	s.expectInvalidated(queries, "UPDATE counter SET n = n + 1")
}

func (s *fixture) writeInBackground(statement string) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := s.plain.Exec(statement)
		done <- err
	}()
	return done
}

// readsThrough keeps reading the first counter during a slow commit, and so refills it if it is invalidated early.
func (s *fixture) readsThrough(committed <-chan error) {
	s.Helper()
	s.eventually("the commit is over", func() bool {
		s.readCached(counter1)
		return len(committed) > 0
	})
	s.check(<-committed)
	s.settled(counter1)
}
