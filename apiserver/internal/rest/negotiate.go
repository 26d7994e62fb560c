package rest

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Forms that a client can ask for in place of the object itself.
const (
	asTable        = "Table"
	asMetadata     = "PartialObjectMetadata"
	asMetadataList = "PartialObjectMetadataList"
	asDiscovery    = "APIGroupDiscoveryList"
)

// format is one entry of an Accept header.
type format struct {
	media              string
	as, group, version string
	quality            float64
}

func (f format) contentType() string {
	if f.as != asDiscovery {
		return f.media
	}
	return f.media + ";g=" + f.group + ";v=" + f.version + ";as=" + f.as
}

// offer is what a reply can be beside JSON and YAML.
type offer struct {
	protobuf, table, discovery, stream bool
	metadata                           string // asMetadata or asMetadataList
}

func (o offer) allows(f format) bool {
	protobuf := f.media == runtime.ContentTypeProtobuf
	if !protobuf && f.media != runtime.ContentTypeJSON && (f.media != runtime.ContentTypeYAML || o.stream) {
		return false
	}
	meta := f.group == metav1.GroupName && (f.version == "v1" || f.version == "v1beta1")
	switch f.as {
	case "":
		return !protobuf || o.protobuf
	case asTable:
		return meta && o.table && !protobuf
	case asDiscovery:
		return o.discovery && f.group == "apidiscovery.k8s.io" && f.version == "v2" && !protobuf
	}
	return meta && f.as == o.metadata
}

// negotiate returns the first format that the client accepts and that is on offer.
func negotiate(r *http.Request, o offer) (format, error) {
	var room [4]format
	accepted := room[:0]
	for entry := range strings.SplitSeq(cmp.Or(r.Header.Get("Accept"), "*/*"), ",") {
		if f := parseFormat(entry); f.quality > 0 && o.allows(f) {
			accepted = append(accepted, f)
		}
	}
	if len(accepted) == 0 {
		return format{}, failure(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable,
			"only the following media types are accepted: application/json, application/yaml, and for built-in kinds application/vnd.kubernetes.protobuf")
	}
	return slices.MaxFunc(accepted, func(a, b format) int { return cmp.Compare(a.quality, b.quality) }), nil
}

func parseFormat(entry string) format {
	media, parameters, _ := strings.Cut(entry, ";")
	f := format{media: strings.TrimSpace(media), quality: 1}
	if f.media == "*/*" || f.media == "application/*" {
		f.media, f.quality = runtime.ContentTypeJSON, 0.999 // a named type comes before a wildcard
	}
	for parameter := range strings.SplitSeq(parameters, ";") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(parameter), "="); name {
		case "as":
			f.as = value
		case "g":
			f.group = value
		case "v":
			f.version = value
		case "q":
			f.quality, _ = strconv.ParseFloat(value, 64) // nonsense counts as 0
		}
	}
	return f
}
