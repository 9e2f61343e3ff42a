package redisx

import (
	"errors"
	"fmt"
)

// The kinds of error, to be tested with errors.Is.
var (
	// ErrInvalid is bad input. Nothing was sent for it.
	ErrInvalid = errors.New("invalid input")
	// ErrLayout means that the settings stored in Redis differ from those
	// given, or that what was stored has been lost.
	ErrLayout = errors.New("stored layout differs or is lost")
	// ErrExpired is a write or a read outside the range that is kept.
	ErrExpired = errors.New("outside the kept range")
	// ErrUnknownOutcome is a write that left for Redis and was not confirmed.
	// It was applied once or not at all.
	ErrUnknownOutcome = errors.New("the write may or may not have been applied")
	// ErrNotFound means that the thing asked for is not stored.
	ErrNotFound = errors.New("not found")
	// ErrBusy means that too many calls already wait for one node. Nothing was sent.
	ErrBusy = errors.New("too many calls are waiting")
)

// Errorf returns an error that matches kind and reads as the formatted text alone.
func Errorf(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Errorf(format, args...)}
}

type kindError struct{ kind, cause error }

func (e *kindError) Error() string   { return e.cause.Error() }
func (e *kindError) Unwrap() []error { return []error{e.kind, e.cause} }

// HalfDone joins the error of a write's later step with ErrUnknownOutcome, if an
// earlier step has begun to take effect.
func HalfDone(begun bool, err error) error {
	if !begun || err == nil || errors.Is(err, ErrUnknownOutcome) {
		return err
	}
	return unknownOutcome(err)
}

func unknownOutcome(cause error) error { return fmt.Errorf("%w: %w", cause, ErrUnknownOutcome) }
