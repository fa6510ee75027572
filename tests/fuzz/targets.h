// What the fuzzer and the replay of its findings run. A target may reject any input, but must not
// crash, hang, leak or throw.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tenon::fuzz {

// Each returns whether the input was accepted, which shows that seeds reach past the parser.
bool RunBundle(std::string_view input);
bool RunExample(std::string_view input);
bool RunGraphDef(std::string_view input);
bool RunImage(std::string_view input);
bool RunJson(std::string_view input);
bool RunNpy(std::string_view input);
bool RunSavedModel(std::string_view input);
bool RunWav(std::string_view input);

// Each changes a serialised message as a message. They return "" if it does not parse.
std::string MutateGraphDef(std::string_view input, unsigned seed);
std::string MutateOperands(std::string_view input, unsigned seed);
std::string MutateSavedModel(std::string_view input, unsigned seed);

struct Target {
  std::string_view name;
  bool (*run)(std::string_view input);
  std::string (*mutate)(std::string_view input, unsigned seed) = nullptr;
};

inline constexpr Target kTargets[] = {
    {"bundle", RunBundle},
    {"example", RunExample},
    {"graph_def", RunGraphDef, MutateGraphDef},
    {"image", RunImage},
    {"json", RunJson},
    {"npy", RunNpy},
    {"ops", RunGraphDef, MutateOperands},
    {"saved_model", RunSavedModel, MutateSavedModel},
    {"wav", RunWav},
};

}  // namespace tenon::fuzz
