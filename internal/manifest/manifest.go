// Package manifest reads files of Kubernetes objects as people save them, and applies them.
package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// Load reads files, and the .yaml, .yml and .json files in folders.
func Load(paths ...string) (objects []*unstructured.Unstructured, err error) {
	for _, path := range paths {
		files, err := FilesAt(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			data, err := os.ReadFile(file)
			if err != nil {
				return nil, err
			}
			parsed, err := Parse(data)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			objects = append(objects, parsed...)
		}
	}
	return objects, nil
}

// FilesAt returns the files that Load reads for a path.
func FilesAt(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(entry.Name()))) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files, err
}

// TextReader gives a file's contents as UTF-8, whether it was saved so, with a byte-order mark, or as UTF-16 with one.
func TextReader(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}

// Text is TextReader for a whole file. What has NUL bytes is no text, and is refused.
func Text(data []byte) ([]byte, error) {
	text, err := io.ReadAll(TextReader(bytes.NewReader(data)))
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it has NUL bytes, so it is not text, or is UTF-16 without a byte-order mark: save it as text in UTF-8")
	}
	return text, err
}

// mayHoldMore matches YAML in which a parser can come to the end of a document before the end of the text.
var mayHoldMore = regexp.MustCompile(`^(\s|---|#.*)*[{\[]`)

// CheckWhole refuses a text that was taken for one YAML document and is several, since all but the first would be lost.
func CheckWhole(document []byte) error {
	if bytes.Contains(document, []byte("\r---")) {
		return errors.New("its lines end with carriage returns alone: save it with the line ends of Unix or Windows")
	}
	if !mayHoldMore.Match(document) && !bytes.Contains(document, []byte("\n...")) || json.Valid(document) {
		return nil
	}
	var node yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(document))
	if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err // the parser of the objects may stop short of it
	}
	if !errors.Is(decoder.Decode(&node), io.EOF) {
		return errors.New("more follows its first value: put a line of three dashes between them")
	}
	return nil
}

// Parse reads YAML or JSON documents. It skips empty ones, and takes lists apart.
func Parse(data []byte) (objects []*unstructured.Unstructured, err error) {
	if data, err = Text(data); err != nil {
		return nil, err
	}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		var parsed []*unstructured.Unstructured
		if err == nil {
			parsed, err = parseDocument(document)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
		objects = append(objects, parsed...)
	}
}

func parseDocument(document []byte) (objects []*unstructured.Unstructured, err error) {
	o := &unstructured.Unstructured{}
	if err := cmp.Or(CheckWhole(document), utilyaml.Unmarshal(document, &o.Object)); err != nil || len(o.Object) == 0 {
		return nil, err
	}
	add := func(item runtime.Object) error {
		o := item.(*unstructured.Unstructured)
		if o.GetAPIVersion() == "" || o.GetKind() == "" {
			return errors.New("an object needs an apiVersion and a kind")
		}
		objects = append(objects, o)
		return nil
	}
	if o.IsList() && strings.HasSuffix(o.GetKind(), "List") {
		err = o.EachListItem(add)
	} else {
		err = add(o)
	}
	return objects, err
}
