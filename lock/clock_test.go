package lock_test

import (
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/lock"
	"github.com/tallybit/tallybit/redisx/redistest"
)

func TestFrozenClock(t *testing.T) {
	t.Parallel()
	c, clock := redistest.New(t)
	m := suite.Must(lock.New(c, "a", lock.Config{Lease: time.Hour, Fixed: true}))(t)
	first := suite.Must(m.Lock(t.Context()))(t)
	suite.OK(t, first.Unlock(t.Context()))
	second := suite.Must(m.Lock(t.Context()))(t)
	suite.Equal(t, second.Fence(), first.Fence()+1)

	clock.Advance(time.Hour - time.Millisecond)
	_, err := m.TryLock(t.Context())
	suite.Is(t, err, lock.ErrHeld)
	time.AfterFunc(20*time.Millisecond, func() { clock.Advance(time.Millisecond) })
	third := suite.Must(m.Lock(t.Context()))(t)
	suite.Is(t, second.Unlock(t.Context()), lock.ErrNotHeld)
	suite.OK(t, third.Unlock(t.Context()))

	clock.Advance(-24 * time.Hour)
	fourth := suite.Must(m.Lock(t.Context()))(t)
	suite.Equal(t, fourth.Fence() > third.Fence(), true)
	suite.OK(t, fourth.Unlock(t.Context()))
}
