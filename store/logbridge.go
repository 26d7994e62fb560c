package store

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"strings"

	"go.uber.org/zap/zapcore"
)

// logBridge passes etcd's log on. Its warnings and errors are about things that it recovers from,
// so they are details; what ends the process is an error.
type logBridge struct {
	log    *slog.Logger
	fields []zapcore.Field
}

func (b logBridge) Enabled(level zapcore.Level) bool {
	return level > zapcore.ErrorLevel || level >= zapcore.WarnLevel && b.log.Enabled(context.Background(), slog.LevelDebug)
}

func (b logBridge) With(fields []zapcore.Field) zapcore.Core {
	return logBridge{log: b.log, fields: slices.Concat(b.fields, fields)}
}

func (b logBridge) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if b.Enabled(entry.Level) {
		return checked.AddCore(entry, b)
	}
	return checked
}

func (b logBridge) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	details := zapcore.NewMapObjectEncoder()
	for _, field := range slices.Concat(b.fields, fields) {
		field.AddTo(details)
	}
	level := slog.LevelDebug
	if entry.Level > zapcore.ErrorLevel && !falseAlarm(entry) && !missesEntries(entry) {
		level = slog.LevelError
	}
	b.log.Log(context.Background(), level, "etcd: "+entry.Message, "details", details.Fields)
	return nil
}

func (logBridge) Sync() error { return nil }

// falseAlarm recognizes a member that stands for election just after etcd has applied and dropped
// the log that it replayed, and just before raft hears of that. Raft misses entries that it takes
// for unapplied. They are applied, so it is right to go on.
func falseAlarm(entry zapcore.Entry) bool {
	return strings.HasPrefix(entry.Message, "error scanning unapplied entries") && strings.HasSuffix(entry.Message, "due to compaction")
}

// missesEntries recognizes a member whose log lacks entries that it has told its leader it has.
func missesEntries(entry zapcore.Entry) bool {
	return strings.HasSuffix(entry.Message, "Was the raft log corrupted, truncated, or lost?")
}

// panicHook panics when etcd asks for it, except where we know better.
type panicHook struct{ onLostEntries func() }

func (h panicHook) OnWrite(entry *zapcore.CheckedEntry, _ []zapcore.Field) {
	switch {
	case missesEntries(entry.Entry):
		h.onLostEntries()
		runtime.Goexit() // raft must not take another step
	case !falseAlarm(entry.Entry):
		panic(entry.Message)
	}
}
