package starter

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/users"
)

// scratch is the directory of the files that jobs are given: scripts, host files and each TMPDIR.
// It is apart from the node's own directory, which users need not be able to reach.
type scratch struct {
	dir string

	mu    sync.Mutex
	files map[string]*sharedFile
}

// sharedFile is written once for all the running jobs of one user that need the same content.
type sharedFile struct {
	path  string
	jobs  int
	write func() error
}

func newScratch(parent, name string) (*scratch, error) {
	dir, err := os.MkdirTemp(parent, name+"-")
	if err == nil {
		err = os.Chmod(dir, 0o711)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make a directory for jobs' files (BALLAST_NODE_TMP_DIR says where): %w", err)
	}
	// systemd-tmpfiles leaves a locked directory alone, however old. The lock lasts until this process ends.
	if fd, err := unix.Open(dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB)
	}
	return &scratch{dir: dir, files: map[string]*sharedFile{}}, nil
}

// removeScratch leaves alone a directory that someone else has put at the path since.
func removeScratch(dir string) error {
	var stat unix.Stat_t
	if unix.Lstat(dir, &stat) == nil && int(stat.Uid) == os.Getuid() {
		return removeTree(dir)
	}
	return nil
}

// share returns a file that only its user can read, named after the hash of its content.
// It is to be given back even if its write fails.
func (s *scratch) share(user *users.User, kind string, hash, content []byte) *sharedFile {
	path := filepath.Join(s.dir, fmt.Sprintf("%s-%d-%.16x", kind, user.UID, hash))
	s.mu.Lock()
	defer s.mu.Unlock()
	file := s.files[path]
	if file == nil {
		file = &sharedFile{path: path, write: sync.OnceValue(func() error {
			if err := os.WriteFile(path, content, 0o500); err != nil {
				return err
			}
			return giveTo(user, path)
		})}
		s.files[path] = file
	}
	file.jobs++
	return file
}

func (s *scratch) giveBack(file *sharedFile) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if file.jobs--; file.jobs == 0 {
		delete(s.files, file.path)
		_ = unix.Unlink(file.path) // it may never have been written
	}
}

func (s *scratch) privateDir(user *users.User, name string) (string, error) {
	path := filepath.Join(s.dir, name)
	if err := os.Mkdir(path, 0o700); err != nil {
		return "", err
	}
	return path, giveTo(user, path)
}

func giveTo(user *users.User, path string) error {
	if os.Getuid() != 0 || user.UID == 0 {
		return nil
	}
	return os.Lchown(path, int(user.UID), int(user.GID))
}

// removeTree follows no link out of the tree.
func removeTree(dir string) error {
	if syscall.Rmdir(dir) == nil {
		return nil
	}
	err := os.RemoveAll(dir)
	if !errors.Is(err, fs.ErrPermission) || os.Getuid() == 0 {
		return err
	}
	// Without root, a read-only directory must be opened up first. The second removal reports what is left.
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
