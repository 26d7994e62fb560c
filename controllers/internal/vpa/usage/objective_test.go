package usage

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A shape gives the demand at a minute, as a multiple of the usual.
type shape func(minute int, dice *rand.Rand) float64

func constant(int, *rand.Rand) float64 { return 1 }

func daily(minute int, dice *rand.Rand) float64 {
	return (1 + 0.6*math.Sin(2*math.Pi*float64(minute)/1440)) * (1 + 0.05*dice.NormFloat64())
}

func bursty(_ int, dice *rand.Rand) float64 {
	if dice.Float64() < 0.02 {
		return 3 + 2*dice.Float64()
	}
	return 1 + 0.05*dice.NormFloat64()
}

// noisy has a heavy tail.
func noisy(_ int, dice *rand.Rand) float64 { return math.Exp(0.5 * dice.NormFloat64()) }

// trace is one pod's use, minute by minute. Memory moves a quarter as much as CPU.
type trace struct{ cpu, memory []int64 }

func draw(load shape, seed uint64, minutes int) (t trace) {
	dice := rand.New(rand.NewPCG(seed, 0))
	millicores, size := 200+800*dice.Float64(), (256+1792*dice.Float64())*mi
	for i := range minutes {
		demand := load(i, dice)
		t.cpu, t.memory = append(t.cpu, int64(millicores*demand)), append(t.memory, int64(size*(0.75+0.25*demand)))
	}
	return t
}

func above(values []int64, limit float64) (n int) {
	for _, value := range values {
		if float64(value) > limit {
			n++
		}
	}
	return n
}

func TestStrictIsSafeAndTightOnItsHistory(t *testing.T) {
	// Forty pods for three days make over a hundred windows, so that the largest peak may be left out.
	for name, load := range map[string]shape{"constant": constant, "daily": daily, "bursty": bursty, "heavy tail": noisy} {
		for _, size := range []struct{ pods, days, step int }{{1, 8, 1}, {3, 1, 1}, {40, 3, 30}} {
			h := New(byDay)
			var cpu, peaks []int64
			for pod := range size.pods {
				use := draw(load, uint64(pod), size.days*1440/size.step)
				for i := range use.cpu {
					h.Add(strconv.Itoa(pod), minute(i*size.step), use.cpu[i], use.memory[i])
				}
				cpu = append(cpu, use.cpu...)
				for window := range slices.Chunk(use.memory, 1440/size.step) {
					peaks = append(peaks, slices.Max(window))
				}
			}
			h.Expire(minute(size.days*1440-1), func(string) bool { return true })
			cpuRange, memoryRange := restarted(t, h).Estimate(Strict, usual)
			if 100*above(cpu, 0.95*float64(cpuRange.Target)) >= len(cpu) || 100*above(peaks, float64(memoryRange.Target)) >= len(peaks) {
				t.Errorf("%s %v: %v and %v are not safe", name, size, cpuRange, memoryRange)
			}
			p99 := func(values []int64) float64 { return float64(slices.Sorted(slices.Values(values))[len(values)*99/100]) }
			if float64(cpuRange.Target) > math.Ceil((1.05*p99(cpu)+10)/0.95) || float64(memoryRange.Target) > math.Ceil(1.05*p99(peaks)+1e7) {
				t.Errorf("%s %v: %v and %v are not tight", name, size, cpuRange, memoryRange)
			}
		}
	}
}

// The manual has a table of how each profile fares on the day after a week of history.
func TestManualTellsHowTheProfilesFareNextDay(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/autoscaling.md")
	if err != nil {
		t.Fatal(err)
	}
	const seeds, week = 100, 7 * 1440
	for name, load := range map[string]shape{"daily": daily, "bursty": bursty, "noisy": noisy} {
		percent := map[Profile]*[4]float64{Default: {}, Strict: {}}
		for seed := uint64(1); seed <= seeds; seed++ {
			use := draw(load, seed, week+1440)
			h := fed(week, func(i int) (int64, int64) { return use.cpu[i], use.memory[i] })
			for profile, sums := range percent {
				cpu, memory := h.Estimate(profile, usual)
				for i, share := range [...]float64{
					float64(above(use.cpu[week:], 0.95*float64(cpu.Target))) / 1440, unused(use.cpu[week:], cpu.Target),
					float64(min(above(use.memory[week:], float64(memory.Target)), 1)), unused(use.memory[week:], memory.Target),
				} {
					sums[i] += 100 * share / seeds
				}
			}
		}
		for profile, p := range percent {
			if row := fmt.Sprintf("| %s | `%s` | %.2f%% | %.0f%% | %.0f%% | %.0f%% |", name, profile, p[0], p[1], p[2], p[3]); !strings.Contains(string(manual), row) {
				t.Errorf("the manual lacks the row\n%s", row)
			}
		}
	}
}

func unused(values []int64, request int64) (share float64) {
	for _, value := range values {
		share += float64(max(request-value, 0)) / float64(request) / float64(len(values))
	}
	return share
}
