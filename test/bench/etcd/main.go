// Command etcd is the etcd that proa embeds, as a program with its defaults, for upstream to run on.
package main

import (
	"flag"
	"log"
	"net/url"

	"go.etcd.io/etcd/server/v3/embed"
)

func main() {
	config := embed.NewConfig()
	config.LogLevel = "error"
	flag.StringVar(&config.Dir, "data-dir", "", "")
	flag.StringVar(&config.InitialCluster, "initial-cluster", "", "")
	for name, urls := range map[string]*[]url.URL{
		"listen-client-urls": &config.ListenClientUrls, "advertise-client-urls": &config.AdvertiseClientUrls,
		"listen-peer-urls": &config.ListenPeerUrls, "initial-advertise-peer-urls": &config.AdvertisePeerUrls,
	} {
		flag.Func(name, "", func(text string) error {
			parsed, err := url.Parse(text)
			if err == nil {
				*urls = []url.URL{*parsed}
			}
			return err
		})
	}
	flag.Parse()
	server, err := embed.StartEtcd(config)
	if err == nil {
		err = <-server.Err()
	}
	log.Fatal(err)
}
