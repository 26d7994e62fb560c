package allocate

import (
	"encoding/binary"
	"net/netip"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/internal/model/servicerange"
)

// pool is a range of numbers. Those below dynamic are given out last, so that people who choose
// their own rarely collide with one that was drawn.
type pool struct {
	first, dynamic, last int
	reservation          func(int) string
}

// addressPool numbers the addresses of a range from its start.
func addressPool(prefix netip.Prefix) pool {
	if !prefix.IsValid() {
		return pool{first: 1, dynamic: 1} // it is empty
	}
	size := 1 << min(prefix.Addr().BitLen()-prefix.Bits(), 62)
	p := pool{first: 1, dynamic: 1, last: size - 1, reservation: func(n int) string { return kinds.AddressReservation(address(prefix, n)) }}
	if prefix.Addr().Is4() {
		p.last-- // the broadcast address
	}
	if size > 16 {
		p.dynamic += min(max(16, size/16), 256)
	}
	return p
}

func address(prefix netip.Prefix, n int) string {
	bytes := prefix.Addr().As16()
	binary.BigEndian.PutUint64(bytes[8:], binary.BigEndian.Uint64(bytes[8:])+uint64(n))
	return netip.AddrFrom16(bytes).Unmap().String()
}

func portPool(ranges servicerange.Ranges) pool {
	p := pool{first: ranges.FirstPort, dynamic: ranges.FirstPort, last: ranges.LastPort, reservation: func(n int) string { return kinds.PortReservation(int32(n)) }}
	if size := p.last - p.first + 1; size > 16 {
		p.dynamic += min(max(16, size/32), 128)
	}
	return p
}

// draw returns a free number, looking from a place that depends on start.
func (p pool) draw(start uint64, taken func(reservation string) bool) (int, bool) {
	for _, band := range [][2]int{{p.dynamic, p.last}, {p.first, p.dynamic - 1}} {
		size := band[1] - band[0] + 1
		for i := range size {
			if n := band[0] + (int(start%uint64(size))+i)%size; !taken(p.reservation(n)) {
				return n, true
			}
		}
	}
	return 0, false
}
