//go:build linux

package node

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"
)

// resolver makes the host's a server on loopback that knows outside.example.
func (c *cluster) resolver() {
	server := &dns.Server{PacketConn: must(net.ListenPacket("udp", "127.0.0.53:53")), Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		answer := new(dns.Msg).SetRcode(query, dns.RcodeNameError)
		if query.Question[0].Name == "outside.example." {
			answer.Rcode, answer.Answer = dns.RcodeSuccess, []dns.RR{must(dns.NewRR("outside.example. A 192.0.2.99"))}
		}
		_ = w.WriteMsg(answer)
	})}
	go func() { _ = server.ActivateAndServe() }()
	c.check(unix.Mount(c.writeFile("resolv.conf", "nameserver 127.0.0.53\nsearch lan\n"), "/etc/resolv.conf", "", unix.MS_BIND, ""))
	c.Cleanup(func() { c.check(errors.Join(server.PacketConn.Close(), unix.Unmount("/etc/resolv.conf", 0))) })
}

// lookUp returns the data of the answers, sorted, or else the code.
func (w wired) lookUp(network, name string, kind uint16) string {
	conn := must(w.Dial(network, "10.96.0.10:53", patience))
	defer conn.Close()
	answer, _, err := new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion(name+".", kind), &dns.Conn{Conn: conn})
	switch {
	case err != nil:
		return err.Error()
	case answer.Truncated:
		return "truncated"
	case len(answer.Answer) == 0:
		return dns.RcodeToString[answer.Rcode]
	}
	var data []string
	for _, record := range answer.Answer {
		data = append(data, strings.TrimPrefix(record.String(), record.Header().String()))
	}
	return strings.Join(slices.Sorted(slices.Values(data)), ", ")
}

func TestNames(t *testing.T) {
	c := newCluster(t)
	c.resolver()
	nodes, _ := c.up("--nodes", "2").nodes()
	a, b := c.wire("a", nodes[0]), c.wire("b", nodes[1])
	a.label("tier", "back")
	b.label("tier", "back")
	c.service("web", `clusterIP: 10.96.1.2, ports: [{name: http, port: 8000, targetPort: 80}]`)
	c.service("all", `clusterIP: None, ports: [{name: http, port: 8000, targetPort: 80}]`)
	c.service("away", `type: ExternalName, externalName: outside.example`)
	c.service("circle", `type: ExternalName, externalName: circle.default.svc.cluster.local`)
	var many []string
	for i := range 100 {
		many = append(many, fmt.Sprintf("{addresses: [192.0.2.%d]}", 100+i))
	}
	c.apply(`{apiVersion: v1, kind: Service, metadata: {name: many}, spec: {clusterIP: None}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: many, labels: {kubernetes.io/service-name: many}}, addressType: IPv4, endpoints: [` + strings.Join(many, ",") + `]}`)
	const in = ".default.svc.cluster.local"
	for _, from := range []wired{a, b} {
		for _, q := range []struct {
			name string
			kind uint16
			want string
		}{
			{"web" + in, dns.TypeA, "10.96.1.2"}, {"WEB" + strings.ToUpper(in), dns.TypeA, "10.96.1.2"}, {"web" + in, dns.TypeAAAA, "NOERROR"},
			{"_http._tcp.web" + in, dns.TypeSRV, "0 100 8000 web" + in + "."}, {"_http._udp.web" + in, dns.TypeSRV, "NXDOMAIN"},
			{"2.1.96.10.in-addr.arpa", dns.TypePTR, "web" + in + "."}, {"3.1.96.10.in-addr.arpa", dns.TypePTR, "NXDOMAIN"},
			{"all" + in, dns.TypeA, a.ip + ", " + b.ip}, {"b.all" + in, dns.TypeA, b.ip}, {"c.all" + in, dns.TypeA, "NXDOMAIN"},
			{"_http._tcp.all" + in, dns.TypeSRV, "0 100 80 a.all" + in + "., 0 100 80 b.all" + in + "."},
			{strings.TrimSuffix(must(dns.ReverseAddr(b.ip)), "."), dns.TypePTR, "b.all" + in + "."},
			{"away" + in, dns.TypeA, "192.0.2.99, outside.example."}, {"away" + in, dns.TypeCNAME, "outside.example."}, {"circle" + in, dns.TypeA, "circle…"},
			{"outside.example", dns.TypeA, "192.0.2.99"}, {"unknown.example", dns.TypeA, "NXDOMAIN"}, {"absent" + in, dns.TypeA, "NXDOMAIN"},
			{"10-1-2-3.default.pod.cluster.local", dns.TypeA, "10.1.2.3"}, {"dns-version.cluster.local", dns.TypeTXT, `"1.1.0"`}, {in[1:], dns.TypeA, "NOERROR"},
		} {
			for _, network := range []string{"udp", "tcp"} {
				c.await(q.name+" "+q.want, func() string { return q.name + " " + from.lookUp(network, q.name, q.kind) })
			}
		}
		c.await("192.0.2.100, …, 192.0.2.199", func() string { return from.lookUp("tcp", "many"+in, dns.TypeA) })
		c.want("truncated", from.lookUp("udp", "many"+in, dns.TypeA))
	}
	c.want("search default.svc.cluster.local svc.cluster.local cluster.local lan\nnameserver 10.96.0.10", b.act("grep /etc/resolv.conf search", "grep /etc/resolv.conf nameserver"))
	c.run("default", `{dnsPolicy: Default, containers: [{args: [grep /etc/resolv.conf nameserver]}]}`).prints("nameserver 10.96.0.10")
	b.label("tier", nil)
	c.await(a.ip, func() string { return b.lookUp("udp", "all"+in, dns.TypeA) })
}
