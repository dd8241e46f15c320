// Command web is the demo's application: a web server that says which version and which pod it is.
// With a URL in ASK it is the front tier, and passes on what it hears there.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

// version is set when the program is linked.
var version = "unknown"

// drain is how long the server goes on after SIGTERM. As on any Kubernetes, a pod is told to stop at
// the same moment as its Service is told to avoid it, so a few requests may still arrive.
const drain = time.Second

func main() {
	pod, err := os.Hostname()
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("GET /ready", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		log.Printf("GET %q from %s", r.URL.Path, r.RemoteAddr)
		if next := os.Getenv("ASK"); next == "" {
			fmt.Fprintln(w, version, "from", pod)
		} else if answer, err := ask(next); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		} else {
			fmt.Fprintln(w, answer+", through", pod)
		}
	})
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	server := &http.Server{Addr: ":8080", ReadHeaderTimeout: time.Minute}
	go func() {
		if err := server.ListenAndServe(); stopping.Err() == nil {
			log.Fatal(err)
		}
	}()
	log.Printf("web %s serves on %s", version, server.Addr)

	<-stopping.Done()
	time.Sleep(drain)
	if err := server.Shutdown(context.Background()); err != nil {
		log.Print(err)
	}
}

// ask opens a connection each time, so that the Service chooses a pod each time.
func ask(url string) (string, error) {
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second}).Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return strings.TrimSpace(string(answer)), err
}
