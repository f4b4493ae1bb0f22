package store_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/store"
)

// answering returns a Store whose server, which is in this process, gives the same reply to every data command.
func answering(t *testing.T, reply string) store.Store {
	return store.Redis(closing(t, redis.NewClient(&redis.Options{
		MaxRetries: -1,
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			go answer(server, reply)
			return client, nil
		},
	})))
}

func answer(conn net.Conn, reply string) {
	defer conn.Close()
	in := bufio.NewReader(conn)
	for {
		var count, size int
		if _, err := fmt.Fscanf(in, "*%d\r\n", &count); err != nil {
			return
		}
		words := make([]string, count)
		for i := range words {
			_, _ = fmt.Fscanf(in, "$%d\r\n", &size)
			word := make([]byte, size+2)
			_, _ = io.ReadFull(in, word)
			words[i] = string(word[:size])
		}
		switch words[0] {
		case "get", "set", "del":
			_, _ = io.WriteString(conn, reply+"\r\n")
		default:
			_, _ = io.WriteString(conn, "-ERR unknown command\r\n")
		}
	}
}

func TestRepliesThatAreNotUnderstoodAreErrors(t *testing.T) {
	// Each reply is listed with the calls that Redis can answer with it.
	for reply, want := range map[string]string{
		"+OK":       "Get GetMany Set Add ",
		"$1\r\n1":   "Get GetMany ",
		"+QUEUED":   "Get GetMany ", // The client does not tell a status from a string.
		"$-1":       "Get GetMany Add ",
		":1":        "Delete ",
		",1":        "",
		"#t":        "",
		"(1":        "",
		"*1\r\n+OK": "",
		"-ERR no":   "",
	} {
		s, ctx, got := answering(t, reply), t.Context(), ""
		note := func(call string, err error) {
			if err == nil {
				got += call + " "
			}
		}
		_, err := s.Get(ctx, "k")
		note("Get", err)
		_, err = s.(store.Batcher).GetMany(ctx, []string{"k", "l"})
		note("GetMany", err)
		note("Set", s.Set(ctx, "k", []byte("v"), time.Minute))
		_, err = s.Add(ctx, "k", []byte("v"), time.Minute)
		note("Add", err)
		note("Delete", s.Delete(ctx, "k"))
		if got != want {
			t.Errorf("%q was accepted by %q, want %q", reply, got, want)
		}
	}
}

// silentHook swallows pipelines, so that their commands have neither a reply nor an error.
type silentHook struct{}

func (silentHook) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (silentHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (silentHook) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(context.Context, []redis.Cmder) error { return nil }
}

func TestAMissingReplyIsAnError(t *testing.T) {
	client := closing(t, redis.NewClient(&redis.Options{
		Dialer: func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed },
	}))
	client.AddHook(silentHook{})
	if values, err := store.Redis(client).(store.Batcher).GetMany(t.Context(), []string{"k", "l"}); err == nil {
		t.Errorf("got %q", values)
	}
}
