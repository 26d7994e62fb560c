package robustness

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Each node listens on 127.0.0.1 and advertises relayHost, where a relay stands at the same ports.
const relayHost = "127.0.0.2"

// network carries what the control nodes say to each other, and can cut one of them off.
type network struct {
	mu    sync.Mutex
	links map[net.Conn]string // the folder of the node that each leads to
	// The node that is cut off, if any.
	cutDir string
	cutPID int
}

// relay forwards to the ports of the node in a folder, as they become known, until ctx ends.
func (n *network) relay(ctx context.Context, dir string) {
	open := map[int]bool{0: true}
	for pause(ctx, 10*time.Millisecond) && len(open) < 3 {
		var node struct{ APIPort, PeerPort int }
		if text, err := os.ReadFile(filepath.Join(dir, "node.json")); err != nil || json.Unmarshal(text, &node) != nil {
			continue
		}
		for _, port := range []int{node.APIPort, node.PeerPort} {
			if open[port] {
				continue
			}
			if listener, err := net.Listen("tcp", fmt.Sprint(relayHost, ":", port)); err == nil {
				open[port] = true
				context.AfterFunc(ctx, func() { listener.Close() })
				go func() {
					for from, err := listener.Accept(); err == nil; from, err = listener.Accept() {
						go n.carry(from, dir, port)
					}
				}()
			}
		}
	}
}

func (n *network) carry(from net.Conn, dir string, port int) {
	defer from.Close()
	n.mu.Lock()
	n.links[from] = dir
	severed := n.severed(from)
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.links, from)
	}()
	if severed {
		return
	}
	to, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return
	}
	// Whichever way ends, for whatever reason, ends both.
	go func() {
		_, _ = io.Copy(to, from)
		to.Close()
	}()
	_, _ = io.Copy(from, to)
}

// cut severs every link to and from a node. With "" it mends the network.
func (n *network) cut(dir string, pid int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cutDir, n.cutPID = dir, pid
	for link := range n.links {
		if n.severed(link) {
			link.Close()
		}
	}
}

func (n *network) severed(link net.Conn) bool {
	return n.cutDir != "" && (n.links[link] == n.cutDir || dialledBy(link, n.cutPID))
}

// dialledBy asks Linux whether the far end of a connection is a process's.
func dialledBy(link net.Conn, pid int) bool {
	table, _ := os.ReadFile("/proc/net/tcp") // TestRobustness has seen that it is there
	near, far := fmt.Sprintf(":%04X", link.LocalAddr().(*net.TCPAddr).Port), fmt.Sprintf(":%04X", link.RemoteAddr().(*net.TCPAddr).Port)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 9 && strings.HasSuffix(fields[1], far) && strings.HasSuffix(fields[2], near) {
			files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is sound
			return slices.ContainsFunc(files, func(file string) bool {
				target, _ := os.Readlink(file) // it may just have been closed
				return target == "socket:["+fields[9]+"]"
			})
		}
	}
	return false
}
