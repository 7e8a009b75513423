package process

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// claims keeps the sockets of FreeAddress from the garbage collector, which would close them.
var claims sync.Map

// FreeAddress returns a loopback address that stays free while its server restarts.
//
// The port lies below the range from which the kernel serves outgoing connections, and this
// process holds the UDP port of the same number, which keeps other test binaries off it.
func FreeAddress() (string, error) {
	var lastErr error
	for range 100 {
		address := fmt.Sprintf("127.0.0.1:%d", 20000+rand.IntN(9000))
		if lastErr = claim(address); lastErr == nil {
			return address, nil
		}
	}
	return "", fmt.Errorf("find a free port: %w", lastErr)
}

func claim(address string) error {
	socket, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		socket.Close()
		return err
	}
	claims.Store(address, socket)
	return listener.Close()
}
