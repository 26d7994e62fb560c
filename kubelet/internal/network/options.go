package network

import (
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// optionSteps is the work of reading a command line.
const optionSteps = 20

// options reads a program's command line.
type options struct{ *pflag.FlagSet }

func newOptions() options {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return options{flags}
}

// parse fails with a lack, since an option that we can't read may be one that the real program has.
func (o options) parse(c *client, args []string) error {
	c.Work(optionSteps + len(args))
	if err := o.Parse(args); errors.Is(err, pflag.ErrHelp) {
		return lack("the help of " + c.Args[0])
	} else if err != nil {
		return lackf("%s's %v", c.Args[0], err)
	}
	return nil
}

// ignore accepts options that change nothing here. Each is NAME, or NAME and its letter.
func (o options) ignore(switches ...[2]string) {
	for _, s := range switches {
		o.BoolP(s[0], s[1], false, "")
	}
}

// seconds adds an option that is a number of seconds, in which 0 is no limit.
func (o options) seconds(name, letter string, preset time.Duration) *time.Duration {
	o.FuncP(name, letter, "", func(text string) error {
		const most = 1e9
		s, err := strconv.ParseFloat(text, 64)
		if err != nil || !(s >= 0 && s <= most) {
			return errors.New("not a number of seconds")
		}
		preset = time.Duration(s * float64(time.Second))
		if preset == 0 {
			preset = kernel.Forever
		}
		return nil
	})
	return &preset
}

// countdown returns how much is left of a time that starts now.
func (c *client) countdown(d time.Duration) (left func() time.Duration) {
	if d == kernel.Forever {
		return within(d)
	}
	start := c.Now()
	return func() time.Duration { return max(d-c.Now().Sub(start), time.Nanosecond) }
}
