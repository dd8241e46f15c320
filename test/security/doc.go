// Package security tests, against a real server, who is known, what they may do, and what may be stored.
package security
