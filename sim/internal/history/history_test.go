package history

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const clean = "time,cpu,memory\n2025-03-01T10:00:00Z,0.5,1048576\n2025-03-01T10:30:00Z,1250.25,2097152\n"

func utf16(text string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
	return encoded
}

func at(first, second string) string {
	return strings.NewReplacer("2025-03-01T10:00:00Z", first, "2025-03-01T10:30:00Z", second).Replace(clean)
}

var sameHistory = map[string]string{
	"clean":               clean,
	"Windows":             "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
	"old Macintosh":       strings.ReplaceAll(clean, "\n", "\r"),
	"UTF-16":              utf16(strings.ReplaceAll(clean, ",", "\t"), unicode.LittleEndian, unicode.UseBOM),
	"title, empty rows":   "Shop, March,\n\n,,\n" + strings.ReplaceAll(clean, "\n", ",\n,,\n\n"),
	"German spreadsheet":  "sep=;\nDatum;Zeit;CPU;RAM\n01.03.2025;10:00;0,5;1.048.576\n01.03.2025;10:30;1.250,25;2.097.152\n",
	"quoted commas":       "t,cpu,mem\n0,\"0,5\",1Mi\n1800,\"1 250,25\",2Mi\n",
	"Grafana":             "\"Time\",\"CPU usage\",\"Memory (working set)\"\n2025-03-01 10:00:00,500m,1 MiB\n2025-03-01 10:15:00,null,\n2025-03-01 10:30:00,\"1,250.25\",2 MiB\n",
	"units in headings":   "time,CPU [millicores],Memory (MiB)\n10:00,500,1\n10:30,1250250,2048 KiB",
	"a row of units":      "Shop, March\ntime,cpu,memory\n,(cores),MiB\n10:00,0.5,1\n10:30,1250.25,2",
	"a row without units": strings.Replace(clean, "\n", "\n,-,\n", 1),
	"time last":           "cpu,memory,Time\n0.5,1Mi,2025-03-01 10:00\n1250.25,2Mi,2025-03-01 10:30",
	"a column of words":   "time,note,cpu,memory\n2025-03-01 10:00,checked,0.5,1Mi\n2025-03-01 10:30,,1250.25,2Mi",
	"newest first":        "time,cpu,memory\n2025-03-01 10:30,1250.25,2Mi\n2025-03-01 10:00,0.5,1Mi",
	"Unix seconds":        at("1740823200", "1740825000"),
	"Unix milliseconds":   at("1740823200000", "1740825000000"),
	"spreadsheet days":    at("45717.4166666667", "45717.4375"),
	"zones":               at("2025-03-01T11:00:00.000+01:00", "2025-03-01 10:30:00 UTC"),
	"American":            at(`"2/28/2025, 11:45 pm"`, `"3/1/2025, 12:15 am"`),
	"British":             at("28/02/2025 23:45", "01/03/2025 00:15"),
	"either, in one day":  at("01/03/25 10:00", "01/03/25 10:30"),
	"times of day":        at("10:00", "10:30"),
	"durations":           at("0s", "30m"),
	"Prometheus": `{"status":"success","data":{"resultType":"matrix","result":[
		{"metric":{"__name__":"shop:cpu"},"values":[[1740823200,"0.5"],[1740824000,"NaN"],[1740825000,"1250.25"]]},
		{"metric":{"__name__":"shop_memory_bytes"},"values":[[1740823200,"1048576"],[1740825000,"2097152"]]}]}}`,
}

func TestFilesAsPeopleSaveThemGiveTheSameLoad(t *testing.T) {
	const want = `[{"at":"0s","cpu":"500m","memory":"1Mi"},{"at":"30m0s","cpu":"1250250m","memory":"2Mi"}]`
	for name, text := range sameHistory {
		h, err := Parse([]byte(text), Options{})
		if got, _ := json.Marshal(h.Points); err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestDoubtIsRefusedWithItsLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		at("01/03/2025", "02/03/2025"):                     `line 3: "02/03/2025" could have the day or the month first`,
		"t,cpu\n0,\"1,250\"\n":                             `line 2: "1,250" could have a decimal mark or a thousands mark`,
		"t;cpu\n0;1,5\n1;1.5\n":                            `line 3: "1.5" has '.' for its decimal mark`,
		"t,cpu\n0,1\n1,1,5\n":                              "line 3: it has 2 values",
		"t,cpu\n\n0,1\n2,1\n1,1\n":                         `line 5: the time "1" is out of order`,
		"t,cpu\n0,1\nlater,1\n":                            `line 3: "later" is not a time`,
		"t,cpu\n2025-13-01,1\n2025-01-02,1\n":              `line 2: "2025-13-01" is not a time`,
		"t,cpu\n0,50%\n":                                   "--scale cpu=",
		"t,cpu\n0,50 MHz\n":                                `line 2: "50 MHz" has the unknown unit "MHz"`,
		utf16(clean, unicode.BigEndian, unicode.IgnoreBOM): "NUL bytes",
		"t,cpu\n0,-1\n":                                    `line 2: "-1" is negative`,
		"t,cpu a,cpu b\n0,1,2\n":                           "could both be cpu",
		"0,1\n1,2\n":                                       `nothing says what is measured in "value1"`,
		"":                                                 "has a time and then a value",
		`{"data":{"resultType":"vector"}}`:                 "must be matrix",
		`{"status":"error","error":"bad query"}`:           "bad query",
	} {
		if _, err := Parse([]byte(text), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestColumnsCanBeChosenAndScaled(t *testing.T) {
	h, err := Parse([]byte("t,Requests,other\n0,200,1\n60,400,1\n120,0,1\n"), Options{
		Columns: map[string]string{"cpu": "requests", "rps": "Requests"}, Scale: map[string]float64{"cpu": 0.005}, Span: time.Minute,
	})
	const want = `[{"at":"0s","cpu":"1","metrics":{"rps":"200"}},{"at":"1m0s","cpu":"2","metrics":{"rps":"400"}}]`
	if got, _ := json.Marshal(h.Points); err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAMonthOfSamplesKeepsItsPeakAndItsEnd(t *testing.T) {
	const samples, peak = 31 * 24 * 240, 100_003
	var text strings.Builder
	text.WriteString("time,cpu\n")
	for i := range samples {
		cores := 1 + i%7
		if i == peak {
			cores = 99
		}
		fmt.Fprintf(&text, "%s,%d\n", time.Unix(int64(1.7e9+15*i), 0).UTC().Format(time.DateTime), cores)
	}
	h, err := Parse([]byte(text.String()), Options{})
	points := h.Points
	if err != nil || len(points) > maxSamples || points[len(points)-1].At.Duration != (samples-1)*15*time.Second {
		t.Fatalf("got %d points, %v", len(points), err)
	}
	for _, p := range points {
		if p.At.Duration == peak*15*time.Second && p.CPU.Value() == 99 {
			return
		}
	}
	t.Error("the peak is lost")
}

func FuzzPointsAreInOrderAndNotNegative(f *testing.F) {
	for _, text := range sameHistory {
		f.Add([]byte(text))
	}
	for _, c := range forms {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		h, err := Parse(data, Options{})
		if err != nil {
			h, _ = Parse(data, allCPU)
		}
		points := h.Points
		for i, p := range points {
			if p.At.Duration < 0 || i > 0 && p.At.Duration <= points[i-1].At.Duration || p.CPU != nil && p.CPU.Sign() < 0 {
				t.Fatalf("point %d is %+v", i, p)
			}
		}
	})
}
