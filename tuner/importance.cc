#include "tuner/importance.h"

#include <algorithm>

#include "tuner/search/standing.h"

namespace halyard {
namespace {

// A trial's value on one axis, and its place among all trials.
using Sample = std::pair<double, double>;

// Epsilon squared of a one-way analysis of variance. An ordered axis is cut into groups of about equal size.
double ExplainedShare(std::vector<Sample> samples, bool ordered) {
  std::ranges::sort(samples);
  const double count = samples.size();
  const double least_in_group = ordered ? count / std::clamp(std::floor(std::sqrt(count / 2)), 2.0, 8.0) : 1;
  double mean = 0;
  for (const auto& [value, place] : samples) mean += place / count;
  double total = 0;
  for (const auto& [value, place] : samples) total += (place - mean) * (place - mean);
  double between = 0;
  int groups = 0;
  for (size_t begin = 0, end = 0; begin < samples.size(); begin = end, ++groups) {
    double sum = 0;
    for (; end < samples.size() &&
           (end - begin + 0.5 < least_in_group || samples[end].first == samples[std::max(end, begin + 1) - 1].first);
         ++end) {
      sum += samples[end].second - mean;
    }
    between += sum * sum / (end - begin);
  }
  if (total == 0 || groups >= count) return 0;
  return std::max(0.0, (between - (groups - 1) * (total - between) / (count - groups)) / total);
}

}  // namespace

std::vector<std::pair<std::string, double>> Importances(const Space& space, std::span<const Trial> trials, int factor) {
  const std::vector<double> standings = Standings(trials, factor);
  std::vector<double> sorted = standings;
  std::ranges::sort(sorted);
  std::map<std::string, double> shares;
  for (size_t index = 0; index < space.axes().size(); ++index) {
    std::vector<Sample> samples;
    int ended = 0;
    for (const Trial& trial : trials) {
      if (trial.results.empty() && !trial.error) continue;
      ++ended;
      if (trial.setting[index] == kInactive) continue;
      samples.emplace_back(trial.setting[index],
                           std::ranges::lower_bound(sorted, standings[trial.id]) - sorted.begin());
    }
    // A parameter explains nothing of the trials that lack it.
    const double reach = ended == 0 ? 0 : static_cast<double>(samples.size()) / ended;
    shares[space.axes()[index].path()] += reach * ExplainedShare(std::move(samples), space.axes()[index].is_ordered());
  }
  std::vector<std::pair<std::string, double>> ranked(shares.begin(), shares.end());
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<std::string, double>::second);
  return ranked;
}

}  // namespace halyard
