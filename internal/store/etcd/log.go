package etcd

import (
	"context"
	"log/slog"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// logger passes etcd's errors on, and keeps it from exiting the process without a word.
func logger(log *slog.Logger) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " "})
	core := zapcore.NewCore(encoder, zapcore.AddSync(logWriter{log}), zapcore.ErrorLevel)
	return zap.New(core, zap.WithFatalHook(zapcore.WriteThenPanic), zap.WithPanicHook(panicUnlessHarmless{}))
}

// harmless recognises what etcd reports as a fault although there is none.
func harmless(message string) bool {
	// A new member tries to note its version before its first commit, and tries again later.
	if strings.Contains(message, "missing term information") {
		return true
	}
	// A learner asks for its vote until it has caught up.
	if strings.Contains(message, "learner is not ready") {
		return true
	}
	// On a disk that has just filled up. Raft's snapshot is the last step of a job, keeps the log that it
	// would have replaced, and is tried again by the next job.
	if strings.Contains(message, "execute job failed") && strings.Contains(message, "failed to save snapshot") {
		return true
	}
	// Before an election raft looks for changes of membership among the writes that it has not
	// noted as applied. After a replay, etcd may have applied and forgotten them a moment earlier.
	// Raft then goes on as if there were none, and those that were forgotten are indeed in force.
	return strings.Contains(message, "error scanning unapplied entries") && strings.Contains(message, "due to compaction")
}

type panicUnlessHarmless struct{}

func (panicUnlessHarmless) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	message := entry.Message
	for _, field := range fields {
		if field.Key == "panic" {
			message += ": " + field.String
		}
	}
	if !harmless(message) {
		panic(message)
	}
}

type logWriter struct{ log *slog.Logger }

func (w logWriter) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), slog.LevelError
	if harmless(text) {
		level = slog.LevelDebug
	}
	w.log.Log(context.Background(), level, "etcd reports an error", "error", text)
	return len(line), nil
}
