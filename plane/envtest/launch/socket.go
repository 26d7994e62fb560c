package launch

import (
	"os"
	"strconv"
	"strings"
	"syscall"
)

// listenOnLoopback opens HOST:PORT. It knows only the hosts that envtest picks.
func listenOnLoopback(address string) (*os.File, error) {
	colon := strings.LastIndexByte(address, ':')
	port, err := strconv.ParseUint(address[colon+1:], 10, 16)
	if err != nil || port == 0 {
		return nil, syscall.EINVAL
	}
	var family int
	var at syscall.Sockaddr
	switch address[:colon+1] {
	case "127.0.0.1:", "localhost:":
		family, at = syscall.AF_INET, &syscall.SockaddrInet4{Port: int(port), Addr: [4]byte{127, 0, 0, 1}}
	case "[::1]:":
		family, at = syscall.AF_INET6, &syscall.SockaddrInet6{Port: int(port), Addr: [16]byte{15: 1}}
	default:
		return nil, syscall.EINVAL
	}
	socket, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	if err = syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err == nil {
		err = syscall.Bind(socket, at)
	}
	if err == nil {
		err = syscall.Listen(socket, syscall.SOMAXCONN)
	}
	if err != nil {
		_ = syscall.Close(socket) // the first error is the one to tell
		return nil, err
	}
	return pollable(socket), nil
}

func pollable(socket int) *os.File {
	_ = syscall.SetNonblock(socket, true) // it can't fail on an open socket
	return os.NewFile(uintptr(socket), "socket")
}

// acceptAll hands over each connection, in a goroutine of its own, until the listener is closed.
func acceptAll(listener *os.File, handle func(*os.File)) {
	raw, err := listener.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(socket uintptr) (done bool) {
		for {
			switch connection, _, err := syscall.Accept(int(socket)); err {
			case nil:
				go handle(pollable(connection))
			case syscall.EINTR, syscall.ECONNABORTED:
			default:
				return false
			}
		}
	})
}

func closeWrite(connection *os.File) {
	if raw, err := connection.SyscallConn(); err == nil {
		// Either fails only if the connection has ended.
		_ = raw.Control(func(socket uintptr) { _ = syscall.Shutdown(int(socket), syscall.SHUT_WR) })
	}
}
