package rest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/internal/runtime/loopback"
)

// Limits on a request's body.
const (
	maxBodySize = 3 << 20
	maxDepth    = 1000
)

// Body reads the request's body, which must not be changed.
func (c *Call) Body() ([]byte, error) {
	if c.R.Body == nil {
		return nil, nil
	}
	var data []byte
	var err error
	whole, inMemory := c.R.Body.(*loopback.Body)
	switch size := c.R.ContentLength; {
	case size > maxBodySize:
		return nil, errBodyTooLarge()
	case inMemory:
		data = whole.Take()
	case size >= 0:
		data = make([]byte, size)
		_, err = io.ReadFull(c.R.Body, data)
	default:
		data, err = io.ReadAll(io.LimitReader(c.R.Body, maxBodySize+1))
		if len(data) > maxBodySize {
			return nil, errBodyTooLarge()
		}
	}
	if err != nil {
		return nil, apierrors.NewBadRequest("reading the body: " + err.Error())
	}
	return data, nil
}

func errBodyTooLarge() error {
	return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", maxBodySize))
}

// mediaType returns the body's type without its parameters.
func (c *Call) mediaType() string {
	media, _, _ := strings.Cut(c.R.Header.Get("Content-Type"), ";")
	if media == "" {
		return runtime.ContentTypeJSON
	}
	return strings.ToLower(strings.TrimSpace(media))
}

func unsupportedMedia(accepted ...string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Code: http.StatusUnsupportedMediaType, Reason: metav1.StatusReasonUnsupportedMediaType,
		Message: "the body of the request was in an unknown format - accepted media types include: " + strings.Join(accepted, ", "),
	}}
}

var byteOrderMark = []byte("\ufeff")

// checkDepth refuses JSON that is nested more deeply than anything real, before a parser, a patch
// or a schema recurses into it.
func checkDepth(data []byte) error {
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch b := data[i]; {
		case quoted && b == '\\':
			i++
		case b == '"':
			quoted = !quoted
		case quoted:
		case b == '{' || b == '[':
			depth++
			if depth > maxDepth {
				return apierrors.NewBadRequest(fmt.Sprintf("the body is nested too deeply: the limit is a depth of %d", maxDepth))
			}
		case b == '}' || b == ']':
			depth--
		}
	}
	return nil
}

// yamlToJSON converts a YAML body. Of a repeated key the last counts, and the repeat is returned
// as a complaint.
func yamlToJSON(data []byte) (converted []byte, complaints []string, err error) {
	data = bytes.TrimPrefix(data, byteOrderMark)
	if utilyaml.IsJSONBuffer(data) && json.Valid(data) {
		return data, nil, checkDepth(data)
	}
	if bytes.IndexByte(data, '*') >= 0 && bytes.IndexByte(data, '&') >= 0 {
		var document yamlv3.Node
		if err := yamlv3.Unmarshal(data, &document); err != nil {
			return nil, nil, apierrors.NewBadRequest("error decoding YAML: " + err.Error())
		}
		if expandedSize(&document, map[*yamlv3.Node]int{}) > maxBodySize {
			return nil, nil, apierrors.NewBadRequest(fmt.Sprintf("error decoding YAML: its aliases expand past the limit of %d bytes", maxBodySize))
		}
	}
	converted, strictErr := yaml.YAMLToJSONStrict(data)
	if strictErr != nil {
		if converted, err = yaml.YAMLToJSON(data); err != nil {
			return nil, nil, apierrors.NewBadRequest("error decoding YAML: " + err.Error())
		}
		complaints = []string{strictErr.Error()}
	}
	return converted, complaints, checkDepth(converted)
}

// expandedSize returns about how many bytes a node takes with its aliases written out, or a number
// over the limit. It visits each node once.
func expandedSize(node *yamlv3.Node, anchors map[*yamlv3.Node]int) int {
	const tooMuch = maxBodySize + 1
	if node.Kind == yamlv3.AliasNode {
		if size, complete := anchors[node.Alias]; complete {
			return size
		}
		return tooMuch // it contains itself
	}
	size := 1 + len(node.Value)
	for _, child := range node.Content {
		size = min(size+expandedSize(child, anchors), tooMuch)
	}
	if node.Anchor != "" {
		anchors[node] = size
	}
	return size
}

// applyFieldValidation acts on unknown and repeated fields as the fieldValidation parameter says.
func (c *Call) applyFieldValidation(complaints []string) error {
	switch validation := c.Query.Get("fieldValidation"); {
	case len(complaints) == 0 || validation == metav1.FieldValidationIgnore:
	case validation == metav1.FieldValidationStrict:
		return errors.New("strict decoding error: " + strings.Join(complaints, ", "))
	default:
		for _, complaint := range complaints {
			c.Warn(complaint)
		}
	}
	return nil
}
