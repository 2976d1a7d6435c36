# Copy this to .github/workflows/stallproof.yml, and change `models` to the paths that you deploy.
# Set the repository variable STALLPROOF_SOURCE to what pip should install: git+https://HOST/OWNER/stallproof@COMMIT,
# or the path of a copy in your repository.
name: stallproof

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install stallproof
        env:
          SOURCE: ${{ vars.STALLPROOF_SOURCE }}
        run: python -m pip install "${SOURCE:?set the repository variable STALLPROOF_SOURCE}"

      # Exits 1 on a finding and 3 on an undecided item. Either fails the job, and is shown on its line.
      - name: Check the models
        run: stallproof check models --format github

      - name: Write the reports
        id: reports
        if: ${{ !cancelled() }}
        run: |
          stallproof check models --format markdown >> "$GITHUB_STEP_SUMMARY" || [[ $? == [13] ]]
          stallproof check models --format sarif --output stallproof.sarif || [[ $? == [13] ]]

      # This needs code scanning. Without it, drop this step and the permission security-events.
      - name: Upload the findings to code scanning
        if: ${{ !cancelled() && steps.reports.outcome == 'success' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: stallproof.sarif
          category: stallproof
