#pragma once

#include <gtest/gtest.h>

#include <sstream>

#include "tests/support/program.hpp"

namespace peerlane::test {

/// The words of all the phrases, with `--json -` ahead of any `--`.
inline Ending run_words(const std::vector<std::string>& phrases) {
  std::vector<std::string> words;
  for (const std::string& phrase : phrases) {
    std::istringstream text(phrase);
    for (std::string word; text >> word;) words.push_back(word);
  }
  words.insert(std::find(words.begin(), words.end(), "--"), {"--json", "-"});
  return peerlane(words);
}

inline Document result_of(const std::vector<std::string>& phrases, int code = 0) {
  const Ending ending = run_words(phrases);
  EXPECT_EQ(ending.code, code) << ending.err;
  return Document(ending.out);
}

/// What the program says when it refuses its input.
inline std::string refusal(const std::vector<std::string>& phrases) {
  const Ending ending = run_words(phrases);
  EXPECT_EQ(ending.code, 2);
  return ending.err;
}

}  // namespace peerlane::test
