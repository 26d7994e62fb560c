package servicerange

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
)

// Ranges are what a cluster gives out to Services.
type Ranges struct {
	// Addresses has one range, or one for each family. The first is that of a Service which asks for no family.
	Addresses []netip.Prefix
	// FirstPort and LastPort bound the node ports.
	FirstPort, LastPort int
}

// Defaults returns the ranges of a cluster that was told no others.
func Defaults() Ranges {
	return Ranges{Addresses: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")}, FirstPort: 30000, LastPort: 32767}
}

// CIDRs returns the ranges of addresses as a ServiceCIDR lists them.
func (r Ranges) CIDRs() (cidrs []string) {
	for _, prefix := range r.Addresses {
		cidrs = append(cidrs, prefix.String())
	}
	return cidrs
}

// Families returns the family of each range of addresses.
func (r Ranges) Families() (families []corev1.IPFamily) {
	for _, prefix := range r.Addresses {
		families = append(families, FamilyOf(prefix.Addr()))
	}
	return families
}

// Of returns the range of a family, or the zero value.
func (r Ranges) Of(family corev1.IPFamily) netip.Prefix {
	for _, prefix := range r.Addresses {
		if FamilyOf(prefix.Addr()) == family {
			return prefix
		}
	}
	return netip.Prefix{}
}

// APIAddress returns the address of the Service kubernetes.
func (r Ranges) APIAddress() netip.Addr { return r.Addresses[0].Addr().Next() }

// FamilyOf returns an address's family.
func FamilyOf(address netip.Addr) corev1.IPFamily {
	if address.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}
