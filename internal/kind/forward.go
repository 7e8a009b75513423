package kind

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
)

// Forward returns a URL on loopback for a port of the pod that matches selector, until ctx ends.
// Unlike kubectl port-forward it looks for the pod at each connection, so it outlives any one pod.
func (c *Cluster) Forward(ctx context.Context, namespace, selector string, port int) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer connection.Close()
				if err := c.relay(ctx, connection, namespace, selector, port); err != nil {
					// Every caller speaks HTTP, and this way its error has the cause.
					_, _ = http.ReadRequest(bufio.NewReader(connection))
					fmt.Fprintf(connection, "HTTP/1.0 502 Bad Gateway\r\n\r\nport-forward: %v", err)
				}
			}()
		}
	}()
	return "http://" + listener.Addr().String(), nil
}

func (c *Cluster) relay(ctx context.Context, connection net.Conn, namespace, selector string, port int) error {
	pod, err := c.ReadyPod(ctx, namespace, selector)
	if err != nil {
		return err
	}
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	if err != nil {
		return err
	}
	url := c.core.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	tunnel, _, err := spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, url).Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return err
	}
	defer tunnel.Close()

	// The kubelet connects once it has both streams of a request.
	var stream io.ReadWriter
	for _, kind := range []string{corev1.StreamTypeError, corev1.StreamTypeData} {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(port))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		if stream, err = tunnel.CreateStream(headers); err != nil {
			return err
		}
		if kind == corev1.StreamTypeError {
			go func(failures io.Reader) {
				if n, _ := io.Copy(io.Discard, failures); n > 0 {
					tunnel.Close()
				}
			}(stream)
		}
	}
	go func() {
		_, _ = io.Copy(stream, connection)
		tunnel.Close()
	}()
	_, _ = io.Copy(connection, stream) // The caller sees a broken stream as a closed connection.
	return nil
}

// ReadyPod returns a pod that matches selector, is ready, and is not being deleted.
func (c *Cluster) ReadyPod(ctx context.Context, namespace, selector string) (*corev1.Pod, error) {
	pods, err := c.core.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
				return &pod, nil
			}
		}
	}
	return nil, fmt.Errorf("no pod with %s is ready in %s", selector, namespace)
}

// Get returns the body of a page that answers with 200.
func Get(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
