package controllers

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"
)

// tunable is an option with a flag, a default and a range.
type tunable interface {
	addFlag(*pflag.FlagSet)
	complete() error
}

// amount is a tunable, and the pflag.Value of its flag.
type amount[T time.Duration | float64 | int] struct {
	value                 *T
	flag, kind, usage     string
	fallback, least, most T
	parse                 func(string) (T, error)
}

func duration(value *time.Duration, flag string, fallback, least time.Duration, usage string) *amount[time.Duration] {
	return &amount[time.Duration]{value, flag, "duration", usage, fallback, least, math.MaxInt64, time.ParseDuration}
}

func number(value *float64, flag string, fallback, least float64, usage string) *amount[float64] {
	return &amount[float64]{value, flag, "float", usage, fallback, least, math.MaxFloat64, func(text string) (float64, error) { return strconv.ParseFloat(text, 64) }}
}

func count(value *int, flag string, fallback int, usage string) *amount[int] {
	return &amount[int]{value, flag, "int", usage, fallback, 1, math.MaxInt, strconv.Atoi}
}

func (a *amount[T]) upTo(most T) *amount[T] {
	a.most = most
	return a
}

func (a *amount[T]) addFlag(flags *pflag.FlagSet) { flags.Var(a, a.flag, a.usage) }

func (a *amount[T]) complete() error {
	*a.value = cmp.Or(*a.value, a.fallback)
	if err := a.check(*a.value); err != nil {
		return fmt.Errorf("--%s is %v: %w", a.flag, *a.value, err)
	}
	return nil
}

// mayBeNone reports whether the least value stands for zero.
func (a *amount[T]) mayBeNone() bool { return a.least/2 == 0 && a.kind != "int" }

func (a *amount[T]) check(value T) error {
	switch {
	case value > a.most:
		return fmt.Errorf("it must be at most %v", a.most)
	case value >= a.least:
		return nil
	case a.mayBeNone():
		return errors.New("it must not be negative")
	}
	return fmt.Errorf("it must be at least %v", a.least)
}

func (a *amount[T]) Type() string { return a.kind }

func (a *amount[T]) String() string { return fmt.Sprint(cmp.Or(*a.value, a.fallback)) }

func (a *amount[T]) Set(text string) error {
	value, err := a.parse(text)
	if err != nil {
		return err
	}
	if value == 0 && a.mayBeNone() {
		value = a.least // zero itself would mean the default
	}
	*a.value = value
	return a.check(value)
}

// ceiling is a tunable quantity, of which zero is no ceiling, and the pflag.Value of its flag.
type ceiling struct {
	value       *resource.Quantity
	flag, usage string
}

func (c ceiling) addFlag(flags *pflag.FlagSet) { flags.Var(c, c.flag, c.usage) }

func (c ceiling) complete() error {
	if c.value.Sign() < 0 || c.value.CmpInt64(1e14) > 0 {
		return fmt.Errorf("--%s is %v: it must be from 0 to 100T", c.flag, c.value)
	}
	return nil
}

func (ceiling) Type() string { return "quantity" }

func (c ceiling) String() string { return c.value.String() }

func (c ceiling) Set(text string) (err error) {
	*c.value, err = resource.ParseQuantity(text)
	return cmp.Or(err, c.complete())
}
