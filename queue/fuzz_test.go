package queue_test

import (
	"errors"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/queue"
	"github.com/tallybit/tallybit/redisx/redistest"
)

// A body comes unchanged through each stored form: delayed, in the stream, and as a dead letter.
func FuzzStoredMessage(f *testing.F) {
	f.Add([]byte(nil), "")
	f.Add([]byte(" id body for g"), "\xff")
	f.Add([]byte("\x00\r\n%s"), "no")
	c, clock := redistest.New(f)
	q := suite.Must(queue.Open(f.Context(), c, "q", queue.Config{MaxTries: 1}))(f)
	f.Fuzz(func(t *testing.T, body []byte, reason string) {
		id := suite.Must(q.PushAt(t.Context(), body, clock.Now().Add(time.Second)))(t)
		clock.Advance(time.Second)
		suite.OK(t, suite.Must(q.TryReceive(t.Context(), "g"))(t).Nack(t.Context(), errors.New(reason)))
		letter := suite.Collect(t, q.DeadLetters(t.Context(), "g"))[0]
		suite.Equal(t, []any{letter.ID, string(letter.Body), utf8.ValidString(letter.Reason)}, []any{id, string(body), true})
		suite.OK(t, q.Discard(t.Context(), letter))
	})
}
