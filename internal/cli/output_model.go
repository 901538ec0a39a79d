package cli

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/descent/descent"
	"github.com/descent/descent/internal/safefile"
	"github.com/descent/descent/internal/tensorfile"
)

// savedModel says which files hold the new model and the one that it replaced.
type savedModel struct {
	Path     string `json:"model,omitempty"`
	Previous string `json:"previous_model,omitempty"`
}

// modelHeader is the part of any model's description that decides whether it is kept.
type modelHeader struct {
	Schema struct {
		Target struct {
			Name string `json:"name"`
		} `json:"target"`
	} `json:"schema"`
	Training struct {
		Status string `json:"status"`
	} `json:"training"`
}

func (h *modelHeader) supersedes(older *modelHeader) bool {
	return h.Schema.Target.Name == older.Schema.Target.Name && (!h.unconverged() || older.unconverged())
}

// unconverged is false for a model that records no status.
func (h *modelHeader) unconverged() bool {
	status := h.Training.Status
	return status != "" && status != descent.Converged.String() && status != descent.Completed.String()
}

// readModelHeader returns nil unless path is a regular file that holds a model.
func readModelHeader(path string) *modelHeader {
	if destination, err := safefile.Resolve(path); err != nil || destination.IsStream() || detectFileKind(path) != modelFile {
		return nil
	}
	var header modelHeader
	if file, err := tensorfile.ReadHeader(path); err == nil {
		header, _ = tensorfile.Description[modelHeader](file) // an unreadable one counts as converged, and so is kept
	}
	return &header
}

func (o *output) registerModel(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&o.modelPath, "output", "o", "model.safetensors", "`file` to write the model to")
}

// saveModel writes the model of a run that ended with status, and sets o.saved. An unconverged model
// does not replace a converged one, and a model under the default name is not replaced without a backup.
func (o *output) saveModel(save func(path string) error, status descent.Status) error {
	o.saved = savedModel{Path: o.modelPath}
	if err := o.communicator().Err(); err != nil || !o.communicator().IsRoot() {
		return err
	}
	switch existing := readModelHeader(o.modelPath); {
	case existing == nil || o.force:
	case !status.OK() && !existing.unconverged():
		o.saved.Path = findSiblingPath(o.modelPath, "unconverged", (*modelHeader).unconverged)
	case !o.cmd.Flags().Changed("output"):
		backup, err := backUpModel(o.modelPath, existing)
		if err != nil { // it must not cost the new model
			o.warnf("%v", err)
			o.saved.Path = findSiblingPath(o.modelPath, "new", func(*modelHeader) bool { return false })
			break
		}
		o.saved.Previous = backup
	}
	err := save(o.saved.Path)
	if o.trace.freeSpace(err) {
		return save(o.saved.Path)
	}
	return err
}

// backUpModel copies the model at path to NAME.previous.EXT. A backup that this model does
// not supersede first moves to NAME.older.EXT, so that one model of each target survives.
func backUpModel(path string, model *modelHeader) (string, error) {
	backup := findSiblingPath(path, "previous", func(*modelHeader) bool { return true })
	if older := readModelHeader(backup); older != nil && !model.supersedes(older) {
		archive := findSiblingPath(path, "older", older.supersedes)
		if err := os.Rename(backup, archive); err != nil {
			return "", err
		}
	}
	return backup, safefile.Copy(backup, path)
}

// findSiblingPath returns the first of NAME.label.EXT, NAME.label.2.EXT and so on
// that does not exist, or holds a writable model for which replaceable is true.
func findSiblingPath(path, label string, replaceable func(*modelHeader) bool) string {
	extension := filepath.Ext(path)
	for number := 1; ; number++ {
		sibling := strings.TrimSuffix(path, extension) + "." + label
		if number > 1 {
			sibling += "." + strconv.Itoa(number)
		}
		sibling += extension
		if _, err := os.Lstat(sibling); err != nil {
			return sibling
		}
		if header := readModelHeader(sibling); header != nil && replaceable(header) && safefile.IsWritable(sibling) {
			return sibling
		}
	}
}

// reportSaved tells the user of a model that is not where the command line implies.
func (o *output) reportSaved() {
	if o.saved.Path != "" && o.saved.Path != o.modelPath {
		o.warnf("left %s as it was, and saved the new model as %s; --force replaces it", o.modelPath, o.saved.Path)
	}
	if o.saved.Previous != "" {
		o.printNotes([]string{"kept the earlier " + o.modelPath + " as " + o.saved.Previous})
	}
}

// warnIfUnconverged prints a warning, even under --quiet and --json, if the model's fit did not converge.
func (o *output) warnIfUnconverged(modelPath string) {
	if header := readModelHeader(modelPath); header != nil && header.unconverged() {
		o.warnf("%s did not converge: its fit ended with the status %s", modelPath, header.Training.Status)
	}
}
