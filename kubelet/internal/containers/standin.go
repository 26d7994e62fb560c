package containers

import (
	"io"
	"os"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
	"github.com/miniplane/miniplane/kubelet/internal/lifecycle"
)

const nginxLogs = "/var/log/nginx"

// neighbours returns the running containers whose processes the container sees, itself among them.
func (c *Container) neighbours() []*Container {
	target, shares := c.target(), ptr.Deref(c.Pod().Spec.ShareProcessNamespace, false)
	return slices.DeleteFunc(slices.Clone(c.pod.latestRuns()), func(other *Container) bool {
		return !other.Running() || other != c && other != target && !shares
	})
}

// seesUnknownProcesses reports whether the real container would see processes that are not simulated.
func (c *Container) seesUnknownProcesses() bool {
	return c.Pod().Spec.HostPID || slices.ContainsFunc(c.neighbours(), func(other *Container) bool { return !other.modelled() })
}

// standIn gives a container whose command is not run a process that ps shows and kill ends.
func (in *inside) standIn() {
	if in.first != nil {
		return
	}
	args := in.command()
	nginx := in.c.isNginx()
	switch {
	case nginx:
		args = slices.Concat([]string{"nginx:", "master process"}, args)
	case len(args) == 0:
		args = []string{in.c.spec.Name}
	}
	in.first = &kernel.Job{Box: &in.box, Args: args, Program: func(p *kernel.Proc) int {
		if nginx {
			worker := p.Fork(awaitStop)
			worker.Args = []string{"nginx:", "worker process"}
			worker.Start()
		}
		return awaitStop(p)
	}}
	in.first.Done = func(exit kernel.Exit) { in.exited(lifecycle.State{ExitCode: int32(exit.Status)}) }
	in.kernel.Start(in.first)
}

// awaitStop is a server that outlives the signals with which servers are told to reload.
func awaitStop(p *kernel.Proc) (status int) {
	for _, reload := range []kernel.Signal{kernel.SIGHUP, kernel.SIGUSR1, kernel.SIGUSR2} {
		p.Handle(reload, kernel.Ignore)
	}
	for _, stop := range []kernel.Signal{kernel.SIGTERM, kernel.SIGINT, kernel.SIGQUIT} {
		p.Handle(stop, kernel.Catch)
	}
	p.Wait(&kernel.Cond{}, kernel.Forever)
	return 0
}

func (c *Container) isNginx() bool { return c.knownServer.Load() && c.image.Name() == "nginx" }

// logsToFiles reports whether a volume hides the links that lead nginx's logs to its output.
func (c *Container) logsToFiles() bool {
	return c.isNginx() && slices.ContainsFunc(c.spec.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == nginxLogs })
}

func (in *inside) createLogFiles() {
	in.appendToLog("access.log", "")
	in.appendToLog("error.log", "")
}

// appendToLog is for any goroutine. As nginx, it goes on when the file can't be written.
func (in *inside) appendToLog(name, text string) {
	if file, err := in.box.Files.OpenFile(path.Join(nginxLogs, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err == nil {
		defer file.Close()
		_, _ = io.WriteString(file, text)
	}
}
