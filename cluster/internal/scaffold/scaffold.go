// Package scaffold reads an operator's folders of manifests as kubebuilder lays them out, with kustomize's
// files among them.
package scaffold

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/miniplane/miniplane/internal/manifest"
)

// configuration is kubebuilder's name for the file that tells kustomize where names are.
const configuration = "kustomizeconfig.yaml"

// Load reads files and folders. As envtest does, it takes a folder's own manifests as they are, whatever its
// kustomization lists. A folder that has none, or that patches them, is built by kustomize.
func Load(paths ...string) (objects []*unstructured.Unstructured, err error) {
	for _, path := range paths {
		found, err := load(path)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func load(path string) ([]*unstructured.Unstructured, error) {
	files, err := manifest.FilesAt(path)
	if err != nil {
		return nil, err
	}
	if slices.Equal(files, []string{path}) {
		return manifest.Load(path)
	}
	k, err := kustomizationIn(path)
	if err != nil {
		return nil, err
	}
	own := append(konfig.RecognizedKustomizationFileNames(), configuration)
	if k != nil {
		own = append(own, k.Configurations...)
	}
	files = slices.DeleteFunc(files, func(file string) bool {
		return slices.ContainsFunc(own, func(name string) bool { return filepath.Join(path, name) == file })
	})
	switch {
	case k != nil && (len(files) == 0 || len(k.Patches)+len(k.PatchesStrategicMerge)+len(k.PatchesJson6902) > 0):
		return build(path)
	case len(files) == 0 && hasFolders(path):
		return nil, fmt.Errorf("folder %s has no manifest and no kustomization: name the folders inside it", path)
	}
	return manifest.Load(files...)
}

func hasFolders(path string) bool {
	entries, _ := os.ReadDir(path) // it has just been read
	return slices.ContainsFunc(entries, os.DirEntry.IsDir)
}

// kustomizationIn returns nil for a folder that has none.
func kustomizationIn(folder string) (*types.Kustomization, error) {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		file := filepath.Join(folder, name)
		data, err := disk.ReadFile(file)
		if errors.Is(err, os.ErrNotExist) {
			continue
		}
		k := &types.Kustomization{}
		if err == nil {
			err = k.Unmarshal(data)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		return k, nil
	}
	return nil, nil
}

func build(folder string) ([]*unstructured.Unstructured, error) {
	if err := checkLocal(folder, map[string]bool{}); err != nil {
		return nil, err
	}
	building.Lock()
	defer building.Unlock()
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(disk, folder)
	if err != nil {
		return nil, fmt.Errorf("building %s with kustomize: %w", folder, err)
	}
	text, err := built.AsYaml()
	if err != nil {
		return nil, err
	}
	return manifest.Parse(text)
}

// building keeps builds apart, as kustomize has one schema for the whole process.
var building sync.Mutex

// checkLocal refuses a kustomization that names a file which is not on disk, since kustomize would download it.
func checkLocal(folder string, seen map[string]bool) error {
	k, err := kustomizationIn(folder)
	if k == nil || seen[folder] {
		return err
	}
	seen[folder] = true
	for _, name := range filesOf(k) {
		if name == "" || strings.ContainsAny(name, "\n{") { // it stands in the kustomization itself
			continue
		}
		path := filepath.Join(folder, name)
		info, err := os.Stat(path)
		if err != nil {
			return fmt.Errorf("the kustomization in %s names %s, and nothing is downloaded: %w", folder, name, err)
		}
		if info.IsDir() {
			if err := checkLocal(path, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

// filesOf returns whatever a kustomization names that could be a URL.
func filesOf(k *types.Kustomization) []string {
	names := slices.Concat(k.Resources, k.Bases, k.Components, k.Configurations, k.Crds, k.Generators, k.Transformers, k.Validators)
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) {
		names = append(names, patch.Path)
	}
	for _, patch := range k.PatchesStrategicMerge {
		names = append(names, string(patch))
	}
	for _, replacement := range k.Replacements {
		names = append(names, replacement.Path)
	}
	var generators []types.GeneratorArgs
	for _, g := range k.ConfigMapGenerator {
		generators = append(generators, g.GeneratorArgs)
	}
	for _, g := range k.SecretGenerator {
		generators = append(generators, g.GeneratorArgs)
	}
	for _, g := range generators {
		names = append(append(names, g.EnvSource), g.EnvSources...)
		for _, source := range g.FileSources {
			names = append(names, source[strings.Index(source, "=")+1:]) // it may have a key in front
		}
	}
	return append(names, k.OpenAPI["path"])
}

// disk reads files as people save them.
var disk = textFiles{filesys.MakeFsOnDisk()}

type textFiles struct{ filesys.FileSystem }

func (t textFiles) ReadFile(path string) ([]byte, error) {
	data, err := t.FileSystem.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return manifest.Text(data)
}
