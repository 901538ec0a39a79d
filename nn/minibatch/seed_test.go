package minibatch_test

import _ "github.com/descent/descent/internal/testenv/seeded"
