package rig

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// pause spaces requests, and leaves the processor to the cluster.
const pause = 5 * time.Millisecond

// web opens a connection for each request, so that the Service chooses a pod each time. It uses no
// proxy from the environment.
var web = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 20 * time.Second}

// Get returns the answer of a web server.
func Get(url string) (string, error) {
	response, err := web.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s", url, response.Status)
	}
	return strings.TrimSpace(string(body)), err
}

// Tally is what a run of requests got.
type Tally struct {
	// Answers counts each answer.
	Answers  map[string]int
	Failures []error
}

// Count returns how many answers start with prefix.
func (t Tally) Count(prefix string) (n int) {
	for answer, count := range t.Answers {
		if strings.HasPrefix(answer, prefix) {
			n += count
		}
	}
	return n
}

// Ask requests url again and again, until enough says so or ctx ends.
func Ask(ctx context.Context, url string, enough func(Tally) bool) Tally {
	tally := Tally{Answers: map[string]int{}}
	for ctx.Err() == nil && !enough(tally) {
		if answer, err := Get(url); err != nil {
			tally.Failures = append(tally.Failures, err)
		} else {
			tally.Answers[answer]++
		}
		time.Sleep(pause)
	}
	return tally
}

// AskDuring requests url for as long as work takes.
func AskDuring(url string, work func()) Tally {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	result := make(chan Tally, 1)
	go func() { result <- Ask(ctx, url, func(Tally) bool { return false }) }()
	work()
	stop()
	return <-result
}
