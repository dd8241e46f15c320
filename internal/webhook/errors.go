package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
)

// quotedBytes is how much of a refusal's body an error keeps.
const quotedBytes = 512

// Cause is why a call failed, as a word that is fit for a metric's label.
type Cause string

// The causes of a call that got no answer.
const (
	Refused    Cause = "refused"
	Timeout    Cause = "timeout"
	TLS        Cause = "tls"
	DNS        Cause = "dns"
	NoEndpoint Cause = "no_endpoint"
	// Cancelled says that the caller gave up, which tells nothing about the target.
	Cancelled Cause = "cancelled"
	// Network is any other failure to exchange bytes, such as a connection that broke.
	Network Cause = "network"
)

// The causes of a call that got a useless answer.
const (
	// Status says that the HTTP status was not one of success. A redirect is never followed.
	Status   Cause = "status"
	TooLarge Cause = "too_large"
)

// Error is a failed call.
type Error struct {
	Cause   Cause
	Address string
	// Code and Body are the status and the start of the body of an answer whose cause is Status.
	Code int
	Body string
	Err  error
}

func (e *Error) Error() string {
	switch e.Cause {
	case Timeout:
		return fmt.Sprintf("%s did not answer in time: %v", e.Address, e.Err)
	case TLS:
		return fmt.Sprintf("TLS with %s failed: %v", e.Address, e.Err)
	case DNS:
		return fmt.Sprintf("DNS does not know the host of %s: %v", e.Address, e.Err)
	case Status, TooLarge:
		return fmt.Sprintf("%s answered badly: %v", e.Address, e.Err)
	}
	return fmt.Sprintf("cannot reach %s: %v", e.Address, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Answered reports whether the target was reached, and sent an answer.
func (e *Error) Answered() bool { return e.Cause == Status || e.Cause == TooLarge }

func (c *Caller) failed(ctx context.Context, err error) *Error {
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return &Error{Cause: causeOf(err), Address: c.target.String(), Err: err}
}

func causeOf(err error) Cause {
	var (
		lookup    *net.DNSError
		untrusted *tls.CertificateVerificationError
		notTLS    tls.RecordHeaderError
		operation *net.OpError
		network   net.Error
	)
	switch {
	case errors.Is(err, context.Canceled):
		return Cancelled
	case errors.As(err, &lookup):
		return DNS
	case errors.As(err, &network) && network.Timeout():
		return Timeout
	case errors.Is(err, syscall.ECONNREFUSED):
		return Refused
	// The peer's TLS alerts have no exported type, only this operation.
	case errors.As(err, &untrusted), errors.As(err, &notTLS), errors.As(err, &operation) && operation.Op == "remote error":
		return TLS
	}
	return Network
}

func (c *Caller) refusal(answer *http.Response) *Error {
	start, _ := io.ReadAll(io.LimitReader(answer.Body, quotedBytes))
	e := &Error{Cause: Status, Address: c.target.String(), Code: answer.StatusCode, Body: strings.TrimSpace(string(start))}
	if e.Err = fmt.Errorf("status %d: %q", e.Code, e.Body); answer.Header.Get("Location") != "" {
		e.Err = fmt.Errorf("status %d: redirects are not followed", e.Code)
	}
	return e
}
