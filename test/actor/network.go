//go:build linux

package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

// serve answers on a port, while the next acts go on: a GET with the file at its path, and gRPC's
// health check with SERVING.
func serve(port string) error {
	listener, err := net.Listen("tcp", ":"+port)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, r.URL.Path) })
	mux.HandleFunc("GET /say/{text}", func(_ http.ResponseWriter, r *http.Request) { _ = say(r.PathValue("text")) })
	mux.HandleFunc("POST /grpc.health.v1.Health/Check", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		_, _ = w.Write([]byte{0, 0, 0, 0, 2, 8, 1}) // a frame of two bytes: field 1 is 1
	})
	server := http.Server{Handler: mux, Protocols: &http.Protocols{}}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { log.Fatal(server.Serve(listener)) }()
	return nil
}

// get prints the answer at a URL, once there is one.
func get(url string) error {
	client := http.Client{Timeout: 2 * time.Second}
	return until(func() bool {
		response, err := client.Get(url)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return sayOr(strings.TrimSpace(string(body)), err) == nil
	})
}

// api asks the cluster who the pod is, with what client-go's in-cluster configuration reads.
func api(string) error {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	token, tokenErr := read(account + "token")
	authority, authorityErr := read(account + "ca.crt")
	address := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	request, err := http.NewRequest(http.MethodPost, "https://"+address+"/apis/authentication.k8s.io/v1/selfsubjectreviews",
		strings.NewReader(`{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`))
	if err := cmp.Or(tokenErr, authorityErr, err); err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(authority))
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var review struct {
		Status struct{ UserInfo struct{ Username string } }
	}
	err = json.NewDecoder(response.Body).Decode(&review)
	return sayOr(review.Status.UserInfo.Username, err)
}

// refuse is an admission webhook on port 8443, with the certificate in a folder, that refuses everything.
func refuse(folder string) error {
	return http.ListenAndServeTLS(":8443", folder+"/tls.crt", folder+"/tls.key", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		_ = json.NewDecoder(r.Body).Decode(&review)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": %q, "status": {"message": "the pod says no"}}}`, review.Request.UID)
	}))
}
