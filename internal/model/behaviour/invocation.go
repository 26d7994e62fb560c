package behaviour

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// An invocation is how a pod starts an image: with which arguments, variables and files.
type invocation struct {
	pod       *corev1.Pod
	container *corev1.Container
}

// Flag returns the value that arguments give a flag, as -name or --name, after "=" or in the next argument.
func Flag(args []string, name string) (value string, ok bool) {
	for i, arg := range slices.Backward(args) {
		key, value, joined := strings.Cut(arg, "=")
		switch {
		case key != "-"+name && key != "--"+name:
		case joined:
			return value, true
		case i+1 < len(args):
			return args[i+1], true
		}
	}
	return "", false
}

// arguments returns what the image's own program is passed, or false if the container runs another.
// As the images' entry points have it, arguments that start with a flag are meant for that program.
func (run invocation) arguments(program string) ([]string, bool) {
	words := slices.Concat(run.container.Command, run.container.Args)
	if len(words) > 0 && path.Base(words[0]) == "docker-entrypoint.sh" {
		words = words[1:]
	}
	switch {
	case len(words) == 0 || strings.HasPrefix(words[0], "-"):
		return words, true
	case path.Base(words[0]) == path.Base(program):
		return words[1:], true
	}
	return nil, false
}

// plain reports whether the container runs the program without arguments.
func (run invocation) plain(program string) bool {
	args, ok := run.arguments(program)
	return ok && len(args) == 0
}

// maySet reports whether the container has a variable, or takes variables whose names we don't see.
func (run invocation) maySet(variable string) bool {
	return len(run.container.EnvFrom) > 0 || slices.ContainsFunc(run.container.Env, func(v corev1.EnvVar) bool { return v.Name == variable })
}

func overlap(a, b string) bool {
	a, b = strings.TrimSuffix(path.Join("/", a), "/")+"/", strings.TrimSuffix(path.Join("/", b), "/")+"/"
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

// mounts reports whether a volume is mounted at a folder, in it or above it.
func (run invocation) mounts(folder string) bool {
	return slices.ContainsFunc(run.container.VolumeMounts, func(m corev1.VolumeMount) bool { return overlap(m.MountPath, folder) })
}

// hookMentions reports whether the postStart hook names one of the folders.
func (run invocation) hookMentions(folders []string) bool {
	hooks := run.container.Lifecycle
	if hooks == nil || hooks.PostStart == nil || hooks.PostStart.Exec == nil {
		return false
	}
	command := strings.Join(hooks.PostStart.Exec.Command, " ")
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.Contains(command, folder) })
}

func (run invocation) probedOverHTTP() bool {
	c := run.container
	return slices.ContainsFunc([]*corev1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe}, func(p *corev1.Probe) bool {
		return p != nil && p.HTTPGet != nil
	})
}

// filledUnseen reports whether a folder would have files that it lacks here: those of a real disk, or
// those that a container writes whose program we don't have.
func (run invocation) filledUnseen(folder string) bool {
	for _, mount := range run.container.VolumeMounts {
		at := slices.IndexFunc(run.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		if at < 0 || !overlap(mount.MountPath, folder) {
			continue
		}
		switch v := &run.pod.Spec.Volumes[at]; {
		case v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil:
		case v.EmptyDir == nil && v.PersistentVolumeClaim == nil && v.Ephemeral == nil, run.sharedWithUnknown(v.Name):
			return true
		}
	}
	return false
}

func (run invocation) sharedWithUnknown(volume string) bool {
	return slices.ContainsFunc(slices.Concat(run.pod.Spec.InitContainers, run.pod.Spec.Containers), func(c corev1.Container) bool {
		shell := slices.Contains([]string{"busybox", "alpine", "bash", "debian", "ubuntu"}, ParseImage(c.Image).Base())
		return c.Name != run.container.Name && !shell &&
			slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume && !m.ReadOnly })
	})
}
