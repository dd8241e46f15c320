// Package core holds the kinds of the API's core group, one file a kind.
package core
