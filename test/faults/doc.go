// Package faults runs three real servers, each in a network namespace and on a small disk of its own,
// through seeded faults. Clients record what they see, and a checker for each promise judges that.
// docs/architecture.md says how to run more than the short round of `make test`.
package faults
