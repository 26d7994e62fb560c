package store

import (
	"context"
	"log/slog"
	"slices"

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
	if entry.Level > zapcore.ErrorLevel {
		level = slog.LevelError
	}
	b.log.Log(context.Background(), level, "etcd: "+entry.Message, "details", details.Fields)
	return nil
}

func (logBridge) Sync() error { return nil }
