#include "learn/linear_update.h"

#include <cmath>
#include <iterator>

namespace pyedge {
namespace {

struct Drift {
  double variance;  // of the change in the weights, over their prior variance
  double prior;
};

constexpr double kDistrusts[] = {1, 10, 100, 1000};  // times the source's ridge penalty
constexpr Drift kDrifts[] = {{0, 0.8}, {0.03, 0.1}, {0.3, 0.05}, {3, 0.03}, {30, 0.02}};
constexpr double kNoises[] = {0.25, 1, 4, 16};  // the target's noise variance over the source's
// Instruments differ in sensitivity by some percent, and by more when the weights drift too.
constexpr double kGainSpread = 0.05, kDriftedGainSpread = 0.5;

constexpr int kTrusts = std::size(kDistrusts);

constexpr int kGuesses = kTrusts * std::size(kDrifts) * std::size(kNoises);

Matrix as_row(double* values, int count) { return {values, 1, count}; }

// "Modes" are coordinates in the basis. A "guess" is one distrust, drift and noise.
class Posterior {
 public:
  Posterior(const LinearSource& source, const LinearUpdate& task, Arena& arena)
      : source_(source),
        rows_(task.features.rows),
        width_(task.features.width),
        rank_(task.basis.rows ? task.basis.rows : rows_ - 1),
        known_(source.directions.rows),
        basis_(task.basis.rows ? task.basis : arena.take(rank_, rows_)),
        x_(arena.take(rows_, width_)),
        scatter_(arena.take(rank_, width_)),
        scatter_columns_(arena.take(width_, rank_)),
        overlap_(arena.take(known_, rank_)),
        settled_overlap_(arena.take(known_, rank_)),
        gram_(arena.take(rank_, rank_)),
        explored_(arena.take(rank_, rank_)),
        covariance_(arena.take(rank_, rank_)),
        turn_(arena.take(rank_, rank_)),
        turned_(arena.take(rank_, rows_)),
        starts_(arena.take(kTrusts, width_)),
        gains_(arena.take(kTrusts, rank_)),
        mixes_(arena.take(kGuesses, rank_)),
        misses_(arena.take(kGuesses, rows_)),
        surprises_(arena.take(kGuesses, rows_)),
        scratch_(arena.take(3, rank_)),
        centre_(arena.take(1, width_).data),
        along_source_(arena.take(1, known_).data),
        y_(arena.take(1, rows_).data),
        residual_(arena.take(1, rows_).data),
        outside_(arena.take(1, rows_).data),
        outside_share_(arena.take(1, rows_).data),
        solved_(arena.take(1, rows_).data),
        inside_(arena.take(1, rank_).data) {}

  void run(LinearUpdate& task) {
    const double mean = prepare(task);
    for (int trust = 0, guess = 0; trust < kTrusts; ++trust) {
      assume_trust(trust, task.weight);
      for (const Drift& drift : kDrifts) {
        assume_drift(trust, drift);
        for (const double noise : kNoises) {
          const double variance = source_.prior_variance * source_.penalty * kDistrusts[trust];
          evidence_[guess] = std::log(drift.prior) + weigh(guess, variance * noise);
          ++guess;
        }
      }
    }
    average_weights(task);
    task.bias = mean - dot(centre_, task.weight, width_);
    for (int j = 0; j < width_; ++j) task.weight[j] *= source_.relevance[j];
    average_left_out(task);
  }

 private:
  double settled(int k, int trust) const {
    const double square = source_.singular[k] * source_.singular[k];
    return square / (square + source_.penalty * kDistrusts[trust]);
  }

  static double gain_variance(const Drift& drift) {
    return kGainSpread * kGainSpread +
           std::min(drift.variance, 1.0) * kDriftedGainSpread * kDriftedGainSpread;
  }

  // Gives the labels' mean.
  double prepare(LinearUpdate& task) {
    double mean = 0;
    for (int i = 0; i < rows_; ++i) {
      mean += task.labels[i] / rows_;
      for (int j = 0; j < width_; ++j) x_[i][j] = task.features[i][j] * source_.relevance[j];
      add_scaled(1.0 / rows_, x_[i], width_, centre_);
    }
    for (int i = 0; i < rows_; ++i) {
      y_[i] = task.labels[i] - mean;
      add_scaled(-1, centre_, width_, x_[i]);
    }
    for (int k = 0; !task.basis.rows && k < rank_; ++k) {  // Helmert's contrasts
      const double unit = 1 / std::sqrt((k + 1.0) * (k + 2));
      std::fill_n(basis_[k], k + 1, unit);
      basis_[k][k + 1] = -(k + 1) * unit;
    }
    std::fill_n(outside_share_, rows_, 1 - 1.0 / rows_);
    multiply(basis_, x_, scatter_);
    for (int k = 0; k < rank_; ++k) {
      for (int i = 0; i < rows_; ++i) outside_share_[i] -= basis_[k][i] * basis_[k][i];
      for (int j = 0; j < width_; ++j) scatter_columns_[j][k] = scatter_[k][j];
    }
    multiply(scatter_, scatter_columns_, gram_);
    multiply(source_.directions, scatter_columns_, overlap_);
    for (int j = 0; j < width_; ++j) task.weight[j] /= source_.relevance[j];
    for (int k = 0; k < known_; ++k) {
      along_source_[k] = dot(source_.directions[k], task.weight, width_);
    }
    return mean;
  }

  // The weights that the source would have given at that penalty, and what they leave unexplained.
  void assume_trust(int trust, const double* weight) {
    double* start = starts_[trust];
    std::copy_n(weight, width_, start);
    for (int k = 0; k < known_; ++k) {
      const double lost = (1 - settled(k, trust)) * (1 - 1 / kDistrusts[trust]);
      add_scaled(-lost * along_source_[k], source_.directions[k], width_, start);
      for (int m = 0; m < rank_; ++m) settled_overlap_[k][m] = settled(k, trust) * overlap_[k][m];
    }
    multiply(Factor::transposed(overlap_), settled_overlap_, explored_);
    for (int i = 0; i < rows_; ++i) outside_[i] = residual_[i] = y_[i] - dot(x_[i], start, width_);
    for (int m = 0; m < rank_; ++m) {
      gains_[trust][m] = dot(scatter_[m], start, width_);
      add_scaled(-dot(basis_[m], residual_, rows_), basis_[m], rows_, outside_);
    }
  }

  // The prior covariance of the modes, made tridiagonal so that each noise costs little more.
  void assume_drift(int trust, const Drift& drift) {
    const double *gain = gains_[trust], spread = gain_variance(drift);
    for (int m = 0; m < rank_; ++m) {
      for (int k = 0; k < rank_; ++k) {
        covariance_[m][k] =
            source_.prior_variance * ((1 + drift.variance) * gram_[m][k] - explored_[m][k]) +
            spread * gain[m] * gain[k];
      }
    }
    tridiagonalise(covariance_, turn_, scratch_);
    multiply(turn_, basis_, turned_);
    for (int m = 0; m < rank_; ++m) inside_[m] = dot(turned_[m], residual_, rows_);
  }

  // Solves by LDL' for the inverse covariance's product with the residual (`pull`) and its diagonal
  // (`precision`), whose ratio is a row's error when it is left out. Gives the log evidence.
  double weigh(int guess, double noise) {
    double *pull = misses_[guess], *precision = surprises_[guess], *solved = solved_;
    double *ratios = scratch_[0], *mix = scratch_[1];
    for (int i = 0; i < rows_; ++i) {
      pull[i] = outside_[i] / noise;
      precision[i] = std::max(outside_share_[i], 0.0) / noise;
    }
    double log_volume = (rows_ - 1 - rank_) * std::log(noise), pivot = 1, inside = 0;
    for (int m = 0; m < rank_; ++m) {
      const double band = m ? covariance_[m - 1][m] : 0, ratio = ratios[m] = band / pivot;
      pivot = std::max(covariance_[m][m] - ratio * band, 0.0) + noise;
      inside = inside_[m] - ratio * inside;
      log_volume += std::log(pivot);
      const double *mode = turned_[m], share = mix[m] = inside / pivot, inverse = 1 / pivot;
      vectorised([=, rows = rows_] {
        for (int i = 0; i < rows; ++i) {
          solved[i] = mode[i] - ratio * solved[i];
          pull[i] += share * solved[i];
          precision[i] += inverse * solved[i] * solved[i];
        }
      });
    }
    for (int m = rank_ - 2; m >= 0; --m) mix[m] -= ratios[m + 1] * mix[m + 1];
    multiply(as_row(mix, rank_), turn_, as_row(mixes_[guess], rank_));
    const double misfit = dot(pull, residual_, rows_);
    for (int i = 0; i < rows_; ++i) {
      const double miss = pull[i] / precision[i];
      precision[i] = (pull[i] * miss - std::log(precision[i])) / 2;
      pull[i] = miss;
    }
    return -(misfit + log_volume) / 2;
  }

  void average_weights(LinearUpdate& task) {
    const double best = *std::max_element(evidence_, evidence_ + kGuesses);
    double total = 0, log_penalty = 0, *drifted = scratch_[0], *plain = scratch_[1];
    for (const double evidence : evidence_) total += std::exp(evidence - best);
    std::fill_n(task.weight, width_, 0.0);
    std::fill_n(drifted, rank_, 0.0);
    for (int trust = 0, guess = 0; trust < kTrusts; ++trust) {
      std::fill_n(plain, rank_, 0.0);
      double kept = 0;
      for (const Drift& drift : kDrifts) {
        for (const int end = guess + std::size(kNoises); guess < end; ++guess) {
          const double belief = std::exp(evidence_[guess] - best) / total, *mix = mixes_[guess];
          kept += belief * (1 + gain_variance(drift) * dot(mix, gains_[trust], rank_));
          add_scaled(belief * source_.prior_variance, mix, rank_, plain);
          add_scaled(belief * source_.prior_variance * (1 + drift.variance), mix, rank_, drifted);
          log_penalty += belief * std::log(source_.penalty * kDistrusts[trust]);
        }
      }
      add_scaled(kept, starts_[trust], width_, task.weight);
      for (int k = 0; k < known_; ++k) {
        const double change = -settled(k, trust) * dot(plain, overlap_[k], rank_);
        add_scaled(change, source_.directions[k], width_, task.weight);
      }
    }
    for (int m = 0; m < rank_; ++m) add_scaled(drifted[m], scatter_[m], width_, task.weight);
    task.penalty = std::exp(log_penalty);
  }

  // Each row is predicted by the average that the other rows alone would have chosen.
  void average_left_out(LinearUpdate& task) const {
    for (int i = 0; i < rows_; ++i) {
      double best = -HUGE_VAL, total = 0, miss = 0;
      for (int g = 0; g < kGuesses; ++g) best = std::max(best, evidence_[g] + surprises_[g][i]);
      for (int g = 0; g < kGuesses; ++g) {
        const double behind = evidence_[g] + surprises_[g][i] - best;
        const double belief = behind < -40 ? 0 : std::exp(behind);
        total += belief;
        miss += belief * misses_[g][i];
      }
      task.left_out[i] = task.labels[i] - miss / total;
    }
  }

  const LinearSource& source_;
  const int rows_, width_, rank_, known_;
  const Matrix basis_, x_, scatter_, scatter_columns_, overlap_, settled_overlap_;
  const Matrix gram_, explored_, covariance_, turn_, turned_;
  const Matrix starts_, gains_, mixes_, misses_, surprises_, scratch_;
  double *centre_, *along_source_, *y_, *residual_, *outside_, *outside_share_, *solved_, *inside_;
  double evidence_[kGuesses];
};

}  // namespace

size_t linear_update_space(const LinearSource& source, const LinearUpdate& update) noexcept {
  Arena counter;
  Posterior(source, update, counter);
  return counter.used();
}

void update_linear(const LinearSource& source, LinearUpdate& update, double* space) noexcept {
  Arena arena(space);
  Posterior(source, update, arena).run(update);
}

}  // namespace pyedge
