// Command scribe says which Secrets the server in /data has, and then adds more for as long as it
// runs. It names each on its output once the server has acknowledged it.
package main

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"
)

const secrets = "https://127.0.0.1:6443/api/v1/namespaces/default/secrets"

func connect() *http.Client {
	config, _ := os.ReadFile("/data/kubeconfig")
	field := func(name string) (value []byte) {
		if found := regexp.MustCompile(name + `-data: (\S+)`).FindSubmatch(config); found != nil {
			value, _ = base64.StdEncoding.DecodeString(string(found[1]))
		}
		return value
	}
	own, _ := tls.X509KeyPair(field("client-certificate"), field("client-key"))
	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM(field("certificate-authority"))
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority, Certificates: []tls.Certificate{own}}, ForceAttemptHTTP2: true}}
}

func main() {
	var client *http.Client
	var list struct {
		Items []struct{ Data struct{ K []byte } }
	}
	for ready := false; !ready; time.Sleep(50 * time.Millisecond) {
		client = connect()
		if response, err := client.Get(secrets); err == nil {
			ready = response.StatusCode == http.StatusOK && json.NewDecoder(response.Body).Decode(&list) == nil
		}
	}
	for _, secret := range list.Items {
		fmt.Printf("has %s.\n", secret.Data.K)
	}
	fmt.Println("has no more.")
	for range 4 {
		go func() {
			for {
				name := strings.ToLower(rand.Text())
				body := fmt.Sprintf(`{"metadata": {"name": %q}, "stringData": {"k": %[1]q}}`, name)
				if response, err := client.Post(secrets, "application/json", strings.NewReader(body)); err == nil {
					if _, err := io.Copy(io.Discard, response.Body); err == nil && response.StatusCode == http.StatusCreated {
						fmt.Printf("wrote %s.\n", name)
					}
				}
			}
		}()
	}
	time.Sleep(10 * time.Minute)
}
