package ratelimit

import (
	"errors"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/tallybit/tallybit/redisx"
)

// Middleware spends one permit of key(r) for each request, and answers a refused
// one with 429 and Retry-After. A nil key is RemoteIP. A key past MaxKeyLen gets 400.
//
// When Redis gives no decision, onError says whether the request goes through.
// If it is nil or returns false, the answer is 503.
func (l *Limiter) Middleware(key func(*http.Request) string, onError func(*http.Request, error) (pass bool)) func(http.Handler) http.Handler {
	if key == nil {
		key = RemoteIP
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			d, err := l.Allow(r.Context(), key(r), 1)
			status := http.StatusServiceUnavailable
			switch {
			case err == nil && !d.OK:
				w.Header().Set("Retry-After", strconv.FormatInt(int64((d.RetryAfter+time.Second-1)/time.Second), 10))
				status = http.StatusTooManyRequests
			case errors.Is(err, redisx.ErrInvalid):
				status = http.StatusBadRequest
			case err != nil && r.Context().Err() != nil:
				// Not for onError: a client could otherwise get past the limit by hanging up.
			case err == nil || onError != nil && onError(r, err):
				next.ServeHTTP(w, r)
				return
			}
			http.Error(w, http.StatusText(status), status)
		})
	}
}

// RemoteIP is a key for Middleware: the peer's IPv4 address, or its IPv6 /64,
// all of which one customer usually holds. Behind a proxy, the peer is the proxy.
func RemoteIP(r *http.Request) string {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil {
		return r.RemoteAddr
	}
	addr := peer.Addr().Unmap()
	if addr.Is4() {
		return addr.String()
	}
	return netip.PrefixFrom(addr, 64).Masked().String()
}
