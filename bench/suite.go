package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// allocatorTuning gains torch and JAX up to 40%, and harms no peer.
const allocatorTuning = "GLIBC_TUNABLES=glibc.malloc.trim_threshold=4000000000:glibc.malloc.mmap_max=0:glibc.malloc.hugetlb=1"

// A suite is one run of the benchmarks. Its working folder must be this one.
type suite struct {
	python, dir string
	rounds      int
	oursOnly    bool

	built bool
	peers []*peer
}

// path names a file among the generated data.
func (s *suite) path(name string) string { return filepath.Join(s.dir, name) }

// generate returns the path of a file, which it writes first if it is absent.
func (s *suite) generate(name string, write func(*bufio.Writer) error) (string, error) {
	path := s.path(name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	file, err := os.Create(path + ".part")
	if err != nil {
		return "", err
	}
	w := bufio.NewWriterSize(file, 1<<20)
	if err := errors.Join(write(w), w.Flush(), file.Sync(), file.Close()); err != nil {
		return "", err
	}
	return path, os.Rename(file.Name(), path)
}

// publicData names a file under DESCENT_TESTDATA.
func publicData(name string) string { return filepath.Join(os.Getenv("DESCENT_TESTDATA"), name) }

// process times a whole process, and returns its standard output.
func process(name string, args ...string) (sample, []byte, error) {
	// A child's peak memory starts from its parent's, so a small program stands between.
	report, err := os.CreateTemp("", "descent-peak")
	if err != nil {
		return sample{}, nil, err
	}
	defer os.Remove(report.Name())
	defer report.Close()
	cmd := exec.Command("/usr/bin/time", append([]string{"-f", "%M", "-o", report.Name(), name}, args...)...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	start := time.Now()
	output, err := cmd.Output()
	seconds := time.Since(start).Seconds()
	if err != nil {
		return sample{}, nil, fmt.Errorf("%w: %s", err, stderr.String())
	}
	peak, _ := io.ReadAll(report)
	kib, err := strconv.ParseInt(strings.TrimSpace(string(peak)), 10, 64)
	return sample{Seconds: seconds, Bytes: kib << 10}, output, err
}

// descent runs the command, built from this checkout, as a whole process. The
// quality is the loss in its JSON, if it prints any.
func (s *suite) descent(args ...string) (sample, error) {
	if !s.built {
		if output, err := exec.Command("go", "build", "-C", "..", "-o", s.path("descent"), "./cmd/descent").CombinedOutput(); err != nil {
			return sample{}, fmt.Errorf("%w: %s", err, output)
		}
		s.built = true
	}
	got, output, err := process(s.path("descent"), args...)
	var printed struct{ Loss float64 }
	if json.Unmarshal(output, &printed) == nil {
		got.Quality = printed.Loss
	}
	return got, err
}

// command makes a contender of a descent command line.
func (s *suite) command(args ...string) contender {
	return contender{"descent", func() (sample, error) { return s.descent(args...) }}
}

// script makes a contender of a whole Python process, whose last line of output is its quality.
func (s *suite) script(name, script string, args ...string) contender {
	return contender{name, func() (sample, error) {
		got, output, err := process(s.python, append([]string{filepath.Join("peers", script)}, args...)...)
		if words := strings.Fields(string(output)); err == nil && len(words) > 0 {
			got.Quality, err = strconv.ParseFloat(words[len(words)-1], 64)
		}
		return got, err
	}}
}

// A peer is a Python script that has loaded its data, and runs functions on request. See peers/harness.py.
type peer struct {
	cmd     *exec.Cmd
	input   io.WriteCloser
	replies *json.Decoder
}

// peer prepares a script. It starts on first use, and ends with the workload.
func (s *suite) peer(script string, args ...string) *peer {
	p := &peer{cmd: exec.Command(s.python, append([]string{filepath.Join("peers", script)}, args...)...)}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), allocatorTuning), os.Stderr
	s.peers = append(s.peers, p)
	return p
}

// onOneCore pins the script. Small steps in JAX take twice as long whenever its threads land on distant cores.
func (p *peer) onOneCore() *peer {
	pinned := exec.Command("taskset", append([]string{"-c", "0"}, p.cmd.Args...)...)
	pinned.Env, pinned.Stderr, p.cmd = p.cmd.Env, p.cmd.Stderr, pinned
	return p
}

// call makes a contender of one of the script's functions.
func (p *peer) call(name, function string, args ...string) contender {
	return contender{name, func() (got sample, err error) {
		if p.input == nil {
			output, outputErr := p.cmd.StdoutPipe()
			if p.input, err = p.cmd.StdinPipe(); errors.Join(outputErr, err) != nil {
				return got, errors.Join(outputErr, err)
			}
			if p.replies, err = json.NewDecoder(output), p.cmd.Start(); err != nil {
				return got, err
			}
		}
		if err := json.NewEncoder(p.input).Encode(append([]string{function}, args...)); err != nil {
			return got, err
		}
		err = p.replies.Decode(&got)
		return got, err
	}}
}

// A rival is a peer's name, and its function in a script.
type rival struct{ name, function string }

func (p *peer) calls(rivals []rival) (contenders []contender) {
	for _, r := range rivals {
		contenders = append(contenders, p.call(r.name, r.function))
	}
	return contenders
}

func (s *suite) stopPeers() {
	for _, p := range s.peers {
		if p.input != nil {
			_ = p.input.Close()
			_ = p.cmd.Wait() // it has already reported any failure
		}
	}
	s.peers = nil
}
