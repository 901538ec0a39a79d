package main

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var registerMark = regexp.MustCompile(`\{[rv]\d+\}`)

// R18 and those from R26 up belong to the platform, the assembler and the runtime.
func allocatable(class byte, number int) bool {
	return number < 32 && (class == 'v' || number < 26 && number != 18)
}

// A lifetime is the range of lines over which a virtual register holds a value.
type lifetime struct {
	mark        string
	first, last int
}

// allocate gives each virtual register of an arm64 function a real one, by linear scan.
func allocate(lines []string) ([]string, error) {
	busyUntil := map[byte]*[32]int{'r': {}, 'v': {}}
	numbers := map[string]string{}
	for _, life := range lifetimes(lines) {
		class, number := life.mark[1], 0
		for ; !allocatable(class, number) || busyUntil[class][number] >= life.first; number++ {
			if number == 32 {
				return nil, errors.New("out of registers")
			}
		}
		busyUntil[class][number], numbers[life.mark] = life.last, strconv.Itoa(number)
	}
	out := make([]string, len(lines))
	for i, line := range lines {
		out[i] = registerMark.ReplaceAllStringFunc(line, func(mark string) string { return numbers[mark] })
	}
	return out, nil
}

// lifetimes are in order of birth. A value that enters a loop lives to the loop's end.
func lifetimes(lines []string) []lifetime {
	var lives []lifetime
	labels := map[string]int{}
	for i, line := range lines {
		if name, ok := strings.CutSuffix(line, ":"); ok {
			labels[name] = i
		}
		for _, mark := range registerMark.FindAllString(line, -1) {
			if j := slices.IndexFunc(lives, func(l lifetime) bool { return l.mark == mark }); j >= 0 {
				lives[j].last = i
			} else {
				lives = append(lives, lifetime{mark, i, i})
			}
		}
		if top, jumpsBack := labels[line[strings.LastIndex(line, " ")+1:]]; jumpsBack {
			for j, life := range lives {
				if life.first < top && life.last >= top {
					lives[j].last = i
				}
			}
		}
	}
	return lives
}
