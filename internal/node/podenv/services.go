package podenv

import (
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// addServiceVariables adds the variables that say where a Service is, and those of Docker's links.
func addServiceVariables(values map[string]string, service *corev1.Service) {
	ip := service.Spec.ClusterIP
	if ip == "" || ip == corev1.ClusterIPNone || len(service.Spec.Ports) == 0 {
		return
	}
	prefix := variableName(service.Name)
	values[prefix+"_SERVICE_HOST"] = ip
	for i, port := range service.Spec.Ports {
		number, protocol := strconv.Itoa(int(port.Port)), strings.ToLower(string(port.Protocol))
		url := protocol + "://" + net.JoinHostPort(ip, number)
		if i == 0 {
			values[prefix+"_SERVICE_PORT"], values[prefix+"_PORT"] = number, url
		}
		if port.Name != "" {
			values[prefix+"_SERVICE_PORT_"+variableName(port.Name)] = number
		}
		link := prefix + "_PORT_" + number + "_" + string(port.Protocol)
		values[link], values[link+"_PROTO"], values[link+"_PORT"], values[link+"_ADDR"] = url, protocol, number, ip
	}
}

func variableName(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
