package starter

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/spawn"
)

const (
	// maxBacklog is how far a task may fall behind on standard input before it holds up the others.
	maxBacklog = 8 << 20
	// maxPipeBytes is the most that a task can have left in a pipe.
	maxPipeBytes = 1 << 20
)

// task is one process of a launch, with our ends of its streams. A stream that is a file has none.
type task struct {
	*pb.Task
	launch  *launch
	process *spawn.Process

	stdin, stdout, stderr, pmi *os.File
	// theirs are the task's ends, until it has them.
	theirs []*os.File

	// The launch's lock guards these. An empty chunk is the end of the input.
	backlog      [][]byte
	backlogBytes int
	inputClosed  bool
}

func (t *task) start(ctx context.Context, env []string, opened map[string]bool) error {
	j, spec := t.launch.job, t.launch.spec
	program := t.GetArguments()
	if len(program) == 0 {
		program = spec.GetArguments()
	}
	command, err := j.command(slices.Concat(j.GetWrapper(), program)...)
	if err == nil {
		command.Env, command.Dir, command.Umask, command.SearchDir = env, spec.GetDirectory(), spec.GetUmask()&0o777, len(j.GetWrapper()) == 0
		command.Terminal = spec.GetTerminal() != nil && t.GetRank() == 0
		err = t.connect(command, opened)
	}
	if err == nil {
		t.process, err = spawn.Start(ctx, command)
	}
	closeAll(t.theirs...)
	if err != nil {
		closeAll(t.stdin, t.stdout, t.stderr, t.pmi)
	}
	return err
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close() // some are nil, or there twice
	}
}

func (t *task) connect(command *spawn.Command, opened map[string]bool) (err error) {
	output := func(path string) spawn.File { return spawn.Output(path, t.launch.spec.GetAppend() || opened[path]) }
	files := []spawn.File{{Path: t.GetInput()}, output(t.GetOutput()), output(t.GetError())}
	opened[t.GetOutput()], opened[t.GetError()] = true, true
	if command.Terminal {
		master, slave, err := pty.Open()
		if err != nil {
			return err
		}
		t.stdin, t.stdout, t.theirs = master, master, []*os.File{slave}
		files = slices.Repeat([]spawn.File{{Open: slave}}, len(files))
		t.resize(t.launch.spec.GetTerminal())
		if err := unix.SetNonblock(int(master.Fd()), true); err != nil {
			return err
		}
	}
	for i, ours := range []**os.File{&t.stdin, &t.stdout, &t.stderr} {
		if files[i].Open != nil || files[i].Path != "" {
			continue
		}
		if *ours, files[i].Open, err = os.Pipe(); err != nil {
			return err
		}
		if i == unix.Stdin {
			*ours, files[i].Open = files[i].Open, *ours
		}
		t.theirs = append(t.theirs, files[i].Open)
	}
	if t.launch.pmi != nil {
		ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			return err
		}
		err = unix.SetNonblock(ends[1], false)
		theirs := os.NewFile(uintptr(ends[1]), "pmi")
		t.pmi, t.theirs, files = os.NewFile(uintptr(ends[0]), "pmi"), append(t.theirs, theirs), append(files, spawn.File{Open: theirs})
		if err != nil {
			return err
		}
	}
	command.Files = files
	// Opening /dev/stdout checks who owns what lies behind it.
	for _, file := range t.theirs {
		if os.Getuid() == 0 {
			err = errors.Join(err, file.Chown(int(command.User.UID), -1))
		}
	}
	return err
}

func (t *task) resize(size *pb.WindowSize) {
	if raw, err := t.stdout.SyscallConn(); err == nil {
		// Both fail only if there is no terminal any more.
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.GetRows()), Col: uint16(size.GetColumns())})
		})
	}
}

// watch carries the task's streams, and reports its exit after the last of its output.
func (t *task) watch() {
	l, exit := t.launch, &pb.TaskExit{}
	var readers sync.WaitGroup
	if t.stdout != nil {
		readers.Go(func() {
			relay(t.stdout, func(data []byte) { l.tell(&pb.TaskEvent{Rank: t.GetRank(), Event: &pb.TaskEvent_Output{Output: data}}) })
		})
	}
	if t.stderr != nil {
		readers.Go(func() {
			relay(t.stderr, func(data []byte) { l.tell(&pb.TaskEvent{Rank: t.GetRank(), Event: &pb.TaskEvent_Error{Error: data}}) })
		})
	}
	if t.pmi != nil {
		readers.Go(func() {
			exit.MpiFinalized = l.pmi.Serve(t.GetRank(), struct {
				io.Reader
				io.Writer
			}{&tail{file: t.pmi}, t.pmi})
			t.pmi.Close()
		})
	}
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	if t.stdin != nil {
		go t.writeInput(ctx)
	}
	// The task's children may hold its streams open for good.
	wrapUp := func() {
		for _, file := range []*os.File{t.stdout, t.stderr, t.pmi} {
			_ = file.SetDeadline(time.Now()) // some are nil or closed
		}
	}
	defer context.AfterFunc(ctx, wrapUp)()
	if <-t.process.Done; !l.spec.GetLinger() {
		wrapUp()
	}
	readers.Wait()
	closeAll(t.stdin, t.stdout, t.stderr)
	code, signal := t.process.ExitCode()
	exit.Code, exit.Signal = code, uint32(signal)
	l.exited(t.GetRank(), exit)
}

// tail reads a stream. Once the stream's deadline has passed, it reads only what is already there.
type tail struct {
	file *os.File
	late int
}

func (t *tail) Read(buffer []byte) (int, error) {
	n, err := t.file.Read(buffer)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	raw, err := t.file.SyscallConn()
	if err != nil || raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), buffer) }) != nil || n <= 0 || t.late > maxPipeBytes {
		return 0, io.EOF
	}
	t.late += n
	return n, nil
}

func relay(file *os.File, send func([]byte)) {
	const small, large = 2 << 10, 64 << 10
	for reader, buffer := (tail{file: file}), make([]byte, small); ; {
		n, err := reader.Read(buffer)
		if n > 0 {
			send(bytes.Clone(buffer[:n]))
		}
		if err != nil {
			return // a terminal's end shows as an error
		}
		if n == small {
			buffer = make([]byte, large)
		}
	}
}

// queue adds to the task's input. The launch's lock must be held.
func (t *task) queue(data []byte) {
	if t.stdin != nil && !t.inputClosed {
		t.backlog, t.backlogBytes = append(t.backlog, data), t.backlogBytes+len(data)+eventBytes
	}
}

func (t *task) writeInput(ctx context.Context) {
	mu := &t.launch.mu
	mu.Lock()
	defer mu.Unlock()
	for open := true; open && mu.await(ctx, func() bool { return len(t.backlog) > 0 }); {
		data := t.backlog[0]
		t.backlog[0], t.backlog, t.backlogBytes = nil, t.backlog[1:], t.backlogBytes-len(data)-eventBytes
		mu.announce()
		mu.Unlock()
		if open = len(data) > 0; !open && t.stdin == t.stdout {
			data = []byte{'D' & 0x1f} // a terminal's input ends with Ctrl-D
		}
		_, err := t.stdin.Write(data)
		open = open && err == nil
		mu.Lock()
	}
	if t.stdin != t.stdout {
		t.stdin.Close()
	}
	t.backlog, t.backlogBytes, t.inputClosed = nil, 0, true
	mu.announce()
}
