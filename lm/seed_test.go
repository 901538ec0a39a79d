package lm

import _ "github.com/descent/descent/internal/testenv/seeded"
