#include "tests/harness/labels.hpp"

#include <algorithm>
#include <map>

namespace farheap::testing {
namespace {

/// The keys are "Suite.Test" and "Suite/parameter".
std::map<std::string, Label>& declared_labels() {
  static std::map<std::string, Label> labels;
  return labels;
}

Label declared_label(const std::string& key) {
  const auto found = declared_labels().find(key);
  return found == declared_labels().end() ? Label::none : found->second;
}

}  // namespace

bool label_test(const char* suite, const char* test, Label label) {
  declared_labels()[std::string(suite) + '.' + test] = label;
  return true;
}

std::string label_parameter(const char* suite, std::string name, Label label) {
  declared_labels()[std::string(suite) + '/' + name] = label;
  return name;
}

/// GoogleTest calls a test with a parameter "Prefix/Suite.Test/parameter".
Label label_of(const ::testing::TestInfo& test) {
  std::string suite = test.test_suite_name();
  const std::string name = test.name();
  const std::size_t slash = name.find('/');
  if (slash == std::string::npos) return declared_label(suite + '.' + name);
  suite.erase(0, suite.find('/') + 1);
  return std::max(declared_label(suite + '.' + name.substr(0, slash)),
                  declared_label(suite + name.substr(slash)));
}

Label current_label() { return label_of(*::testing::UnitTest::GetInstance()->current_test_info()); }

}  // namespace farheap::testing
